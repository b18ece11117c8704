"""Asks a federation how it is, and gives it the admin's commands."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable

from fedfire.core.errors import FedfireError
from fedfire.federation.admin.diagnosis import Statuses, largest_agreement, view, why_stuck
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.shared_files import CHUNK_BYTES
from fedfire.federation.members.status import Status
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.charter import Action, AdminCommand, Configuration, Member

_MAX_SERIALS, _SECONDS_BETWEEN_SUBMISSIONS = 4, 5


class AdminClient(ABC):
    """``heard_at`` has the time of each member's last answer, and ``errors`` its last error."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.heard_at: dict[str, float] = {}
        self.errors: dict[str, str] = {}

    @abstractmethod
    def survey(self) -> dict[str, Status | None]:
        """What each member says, or None where it does not answer."""

    @abstractmethod
    def can_go_on(self, statuses: Statuses) -> bool: ...

    @abstractmethod
    def stage(self, text: str, statuses: Statuses) -> list[str]:
        """Hands out an upgrade's files, and says who cannot follow it. Raises if too many."""

    def wait_until(self, is_done: Callable[[Statuses], bool], seconds: float) -> bool:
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
                cause = f"without {missing}; see their logs." if missing else "as it stands."
                raise FedfireError(f"The campaign cannot go on {cause}{_diagnosis(statuses)}")
            self._sleep(0.5)
        self.wait_until(lambda s: all(own.model for own in s.values() if own), patience)

    def order(
        self,
        action: Action,
        seconds: float,
        node: str | None = None,
        member: Member | None = None,
        upgrade: str | None = None,
        successor: "AdminClient | None" = None,
    ) -> None:
        """Returns once more nodes confirm its effect than can be Byzantine.

        An earlier command may take its serial, and then it is signed again. The ``successor``
        holds the admin's key that an upgrade brings.
        """
        self.bundle.require_admin()
        deadline = self._time() + seconds
        for _ in range(_MAX_SERIALS):
            before, statuses = self.agreed_view(deadline - self._time())
            command = AdminCommand(
                serial=before.orders + 1, action=action, node=node, member=member, upgrade=upgrade
            )
            self._refuse_if_harmful(command, statuses)
            if self._is_carried_out(command, before, deadline, successor):
                return
        raise FedfireError("The nodes commit the command, but it has no effect; see their status.")

    def agreed_view(self, seconds: float) -> tuple[Status, Statuses]:
        deadline = self._time() + seconds
        while True:
            common = view(statuses := self.survey())
            agreeing = largest_agreement([own for own in statuses.values() if own])
            if len(agreeing) >= self._witnesses(common):
                return common, statuses
            if self._time() >= deadline:
                raise FedfireError(f"Too few nodes agree on their state.{_diagnosis(statuses)}")
            self._sleep(0.25)

    def _is_carried_out(
        self,
        command: AdminCommand,
        before: Status,
        deadline: float,
        successor: "AdminClient | None",
    ) -> bool:
        signed, submitted_at = sign_command(self.bundle, command), -math.inf
        is_taken, witnesses = False, self._confirmations(before)
        while True:
            if self._time() > submitted_at + _SECONDS_BETWEEN_SUBMISSIONS:  # A restart forgets it.
                is_taken, submitted_at = self._submit(signed) or is_taken, self._time()
            statuses = self.survey()
            if successor:
                statuses |= {name: own for name, own in successor.survey().items() if own}
            past = [own for own in statuses.values() if own and own.orders >= command.serial]
            effects = [has_effect(command, before, own) for own in past]
            if command.action == "revoke":
                witnesses = min(witnesses, max(1, len(before.standings) - 1))
            for verdict in (True, False):
                if effects.count(verdict) >= witnesses:
                    return verdict
            if self._time() >= deadline:
                break
            self._sleep(0.25)
        if not is_taken:
            raise FedfireError(
                f"No node took the command, as another is waiting.{_diagnosis(statuses)}"
            )
        raise FedfireError(
            "The command is with the nodes but not yet committed, and takes effect once it is."
            + _diagnosis(statuses)
        )

    @abstractmethod
    def _submit(self, command: wire.SignedCommand) -> bool:
        """Whether any member took it."""

    def _witnesses(self, common: Status) -> int:
        """How many must say a thing before it is believed."""
        return 1

    def _confirmations(self, before: Status) -> int:
        """How many must have carried a command out before it is done."""
        return 1

    def _refuse_if_harmful(self, command: AdminCommand, statuses: Statuses) -> None:
        standings = view(statuses).standings
        staying = [name for name, own in standings.items() if own.votes or own.evicted]
        if command.action == "revoke" and staying == [command.node]:
            raise FedfireError(f"{command.node} is the last member; join another first.")

    def _time(self) -> float:
        return time.time()

    def _sleep(self, seconds: float) -> None:
        time.sleep(seconds)


def sign_command(admin: Bundle, command: AdminCommand) -> wire.SignedCommand:
    signed = wire.SignedCommand(content=command.model_dump_json(exclude_none=True).encode())
    admin.domain.sign(signed, admin.key)
    return signed


def send_files(admin: Bundle, text: str, stage: Callable[[wire.Chunk], list[str]]) -> None:
    """``stage`` takes a chunk, and gives the digests of the files that a member still lacks."""
    configuration = Configuration.parse(text)
    lacking = missing = stage(wire.Chunk(configuration=text))
    for digest in filter(lacking.__contains__, configuration.digests):
        for offset in range(0, configuration.sizes[digest], CHUNK_BYTES):
            chunk = admin.files.chunk(wire.Chunk(digest=digest, offset=offset))
            chunk.configuration = text
            missing = stage(chunk)
    if missing:
        raise FedfireError("It has not kept the files.")


def has_effect(command: AdminCommand, before: Status, now: Status) -> bool:
    standing = now.standings.get(command.node or "")
    if command.action == "start":
        return now.training or now.campaign > before.campaign
    if command.action == "upgrade":
        return now.upgrade == command.upgrade
    if command.action == "revoke":
        return standing is None
    if not standing or not command.member:
        return bool(standing and not standing.evicted)
    return standing.address == command.member.address and standing.key in (None, command.member.key)


def _has_ended(status: Status) -> bool:
    return bool(status.campaign) and not status.training


def _diagnosis(statuses: Statuses) -> str:
    return f" {reason}" if any(statuses.values()) and (reason := why_stuck(statuses)) else ""
