"""Asks a federation how it is, and gives it the admin's orders."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Literal

from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.charter import AdminCommand, Member
from fedfire.errors import FedfireError
from fedfire.federation.bundle import Bundle
from fedfire.federation.status import Status
from fedfire.rounds.participation import quorum


class AdminClient(ABC):
    """``heard_at`` has the time of each member's last answer, and ``troubles`` its last error."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self.heard_at: dict[str, float] = {}
        self.troubles: dict[str, str] = {}

    @abstractmethod
    def survey(self) -> dict[str, Status | None]:
        """What each member says, or None where it does not answer."""

    def wait_until(
        self, is_done: Callable[[dict[str, Status | None]], bool], seconds: float
    ) -> bool:
        deadline = self._time() + seconds
        while not (done := is_done(self.survey())) and self._time() < deadline:
            self._sleep(0.25)
        return done

    def await_end(self, patience: float) -> None:
        """Until every member that answers has the campaign's model.

        Raises if the run has failed, or if too few have answered for ``patience`` seconds.
        """
        hopeful_at = self._time()
        while not (any((statuses := self.survey()).values()) and _has_ended(view(statuses))):
            if self.can_go_on(statuses):
                hopeful_at = self._time()
            elif self._time() - hopeful_at > patience:
                missing = ", ".join(name for name, own in statuses.items() if not own)
                raise FedfireError(f"The campaign cannot go on without {missing}; see their logs.")
            self._sleep(0.5)
        self.wait_until(lambda s: all(own.model for own in s.values() if own), patience)

    def can_go_on(self, statuses: Mapping[str, Status | None]) -> bool:
        if not any(statuses.values()) or not (common := view(statuses)).campaign:
            return all(statuses.values())
        voters = [name for name, standing in common.standings.items() if standing.votes]
        return sum(bool(statuses.get(name)) for name in voters) >= quorum(len(voters))

    def order(
        self,
        action: Literal["start", "join", "revoke", "reinstate"],
        seconds: float,
        node: str | None = None,
        member: Member | None = None,
    ) -> None:
        """Returns once it is committed."""
        self._bundle.require_admin()
        order = AdminCommand(
            serial=view(self.survey()).orders + 1, action=action, node=node, member=member
        )
        if not self._submit(sign_command(self._bundle, order)):
            raise FedfireError("No node took the order, perhaps as another is waiting; try again.")
        if not self.wait_until(
            lambda s: any(s.values()) and view(s).orders >= order.serial, seconds
        ):
            raise FedfireError(
                "The order is with the nodes but not yet committed; it will be once a quorum is "
                "up, which `fedfire federation status` shows."
            )

    @abstractmethod
    def _submit(self, command: wire.Order) -> bool: ...

    def _time(self) -> float:
        return time.time()

    def _sleep(self, seconds: float) -> None:
        time.sleep(seconds)


def sign_command(admin: Bundle, order: AdminCommand) -> wire.Order:
    signed = wire.Order(content=order.model_dump_json().encode())
    admin.domain.sign(signed, admin.key)
    return signed


def _has_ended(status: Status) -> bool:
    return bool(status.campaign) and not status.training


def view(statuses: Mapping[str, Status | None]) -> Status:
    """The median node's, by progress, so that one liar cannot set it."""
    answers = sorted(
        filter(None, statuses.values()), key=lambda status: (status.committed, status.orders)
    )
    if not answers:
        raise FedfireError(
            "No node answers; start the members, or ask `fedfire federation doctor` why."
        )
    return answers[len(answers) // 2]
