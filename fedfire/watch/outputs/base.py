"""What every output is, and the three ways in which a delivery can fail."""

from abc import ABC, abstractmethod

from fedfire.watch.alarms.events import Event
from fedfire.watch.pictures.erasure.selection import ErasureScope

STDOUT = "stdout"  # The name of the one output that every watch has.


class UndeliveredError(Exception):
    """A failure to deliver this event, though another may arrive. The message holds no secret."""


class UnreachableError(UndeliveredError):
    """A failure that every event would meet at present."""


class DeclinedError(UndeliveredError):
    """An output's refusal ever to take this event."""


class Output(ABC):
    """A place to which events go.

    If it ``is_concurrent``, an alarm may be delivered while another delivery hangs.
    """

    is_concurrent = False

    @abstractmethod
    def deliver(self, event: Event) -> None:
        """Returns once the event has arrived, and otherwise raises an ``UndeliveredError``."""

    def tend(self) -> None:  # noqa: B027
        """Called several times a second between deliveries. It may fail as they do."""

    def withdraw(self, selection: ErasureScope) -> bool:
        """Whether no such picture is left that it could take back. Asked until none is."""
        return True

    def close(self) -> None:  # noqa: B027
        """Called last."""
