"""What every output is, and the three ways in which a delivery can fail."""

from abc import ABC, abstractmethod

from fedfire.watch.alarms.events import Event
from fedfire.watch.pictures.erasure.selection import ErasureScope


class UndeliveredError(Exception):
    """This event did not arrive, but another may. The message holds no secret."""


class UnreachableError(UndeliveredError):
    """No event would arrive at present."""


class DeclinedError(UndeliveredError):
    """The output will never take this event."""


class Output(ABC):
    """If it ``is_concurrent``, an alarm may be delivered while another delivery hangs."""

    is_concurrent = False

    @abstractmethod
    def deliver(self, event: Event) -> None: ...

    def tend(self) -> None:  # noqa: B027
        """Called several times a second between deliveries. It may fail as they do."""

    def withdraw(self, selection: ErasureScope) -> bool:
        """Whether no such picture is left that it could take back. Asked until none is."""
        return True

    def close(self) -> None:  # noqa: B027
        """Called last."""
