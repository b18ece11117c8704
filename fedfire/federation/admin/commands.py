"""Asks a federation how it is, and gives it the admin's commands."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable

from fedfire.core.errors import FedfireError
from fedfire.federation.admin.diagnosis import Statuses, answers, largest_agreement, view, why_stuck
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.joining import bundle_beside, enrol
from fedfire.federation.members.shared_files import CHUNK_BYTES
from fedfire.federation.members.status import Status
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.charter import Action, AdminCommand, Configuration, Member
from fedfire.federation.state.schedule import Schedule

_MAX_SERIALS = 4
_POLL_SECONDS = 0.25
_SECONDS_BETWEEN_SUBMISSIONS = 5
_FLOWERS_CLOCK_SKEW_SECONDS = 5


class AdminClient(ABC):
    """A client of a running federation. Any bundle can ask; only the admin's can command.

    By member, ``heard_at`` has the time of its last answer, ``errors`` its last error, and
    ``other_protocols`` the protocol that it has answered in, if that is not this fedfire's.
    ``strangers`` are the addresses at which the last survey met no certificate of the federation.
    """

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.heard_at: dict[str, float] = {}
        self.errors: dict[str, str] = {}
        self.other_protocols: dict[str, int] = {}
        self.strangers: set[str] = set()

    @abstractmethod
    def survey(self) -> dict[str, Status | None]:
        """What each member says, or None where it does not answer in this protocol."""

    @abstractmethod
    def can_go_on(self, statuses: Statuses) -> bool:
        """Whether enough members answer for the campaign to end."""

    @abstractmethod
    def stage(self, text: str, statuses: Statuses) -> list[str]:
        """Hands out an upgrade's files, and says who cannot follow it. Raises if too many."""

    @property
    def max_clock_skew(self) -> float:
        """The seconds by which members' clocks may differ."""
        return _FLOWERS_CLOCK_SKEW_SECONDS

    def survey_or_fail(self) -> Statuses:
        """Raises, with a cause, if no member answers."""
        statuses = self._poll()
        if not answers(statuses) and self.errors:
            cause = next(iter(self.errors.values()))
            raise FedfireError(
                "No node answers; start the members, or ask `fedfire federation doctor` why. "
                + cause
            )
        return statuses

    def wait_until(self, is_done: Callable[[Statuses], bool], seconds: float) -> bool:
        deadline = self._time() + seconds
        while not is_done(self._poll()):
            if self._time() >= deadline:
                return False
            self._sleep(_POLL_SECONDS)
        return True

    def await_end(self, patience: float) -> None:
        """Until every member that answers has the campaign's model.

        Raises if the run has failed, or if too few have answered for ``patience`` seconds.
        """
        hopeful_at = self._time()
        while True:
            statuses = self._poll()
            if _has_ended(statuses):
                break
            if self.can_go_on(statuses):
                hopeful_at = self._time()
            elif self._time() - hopeful_at > patience:
                missing = ", ".join(name for name, status in statuses.items() if not status)
                cause = f"without {missing}; see their logs." if missing else "as it stands."
                raise FedfireError(f"The campaign cannot go on {cause}{_diagnosis(statuses)}")
            self._sleep(2 * _POLL_SECONDS)
        self.wait_until(_all_have_the_model, patience)

    def agreed_view(self, seconds: float) -> tuple[Status, Statuses]:
        """The state that enough members report alike, and what each has said."""
        deadline = self._time() + seconds
        while True:
            statuses = self.survey_or_fail()
            common = view(statuses)
            if len(largest_agreement(statuses)) >= self._witnesses(common):
                return common, statuses
            if self._time() >= deadline:
                raise FedfireError(f"Too few nodes agree on their state.{_diagnosis(statuses)}")
            self._sleep(_POLL_SECONDS)

    def join(self, name: str, address: str, site_key: str | None, seconds: float) -> Bundle:
        """Make a site a member, or give a member a new address or key. Gives its bundle."""
        member = enrol(self.bundle, name, address, site_key)
        self.give_command("join", seconds, name, member)
        bundle = bundle_beside(self.bundle, name)
        checkpoint = self.bundle.checkpoint()
        if checkpoint:  # Or it would know only members that may be long gone.
            bundle.save_checkpoint(checkpoint)
        return bundle

    def give_command(
        self,
        action: Action,
        seconds: float,
        node: str | None = None,
        member: Member | None = None,
        upgrade: str | None = None,
        successor: "AdminClient | None" = None,
        schedule: Schedule | None = None,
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
                serial=before.commands + 1,
                action=action,
                node=node,
                member=member,
                upgrade=upgrade,
                schedule=schedule,
                withdraws=int(1000 * self._time()) if action == "revoke" else None,
            )
            self._refuse_if_harmful(command, statuses)
            if self._is_carried_out(command, before, deadline, successor):
                return
        raise FedfireError("The nodes commit the command, but it has no effect; see their status.")

    def _poll(self) -> dict[str, Status | None]:
        """A survey that fails if only another protocol answers, since waiting would not help."""
        statuses = self.survey()
        if self.other_protocols and not answers(statuses):
            raise FedfireError(self.errors[min(self.other_protocols)])
        return statuses

    def _is_carried_out(
        self,
        command: AdminCommand,
        before: Status,
        deadline: float,
        successor: "AdminClient | None",
    ) -> bool:
        """False if another command has taken its serial."""
        signed = sign_command(self.bundle, command)
        needed = self._confirmations(before)
        if command.action == "revoke" and command.node in before.standings:  # It cannot confirm.
            needed = min(needed, max(1, len(before.standings) - 1))

        submitted_at = -math.inf
        is_taken = False
        while True:
            if self._time() > submitted_at + _SECONDS_BETWEEN_SUBMISSIONS:  # A restart forgets it.
                is_taken |= self._submit(signed)
                submitted_at = self._time()

            statuses = self.survey()
            if successor:
                statuses |= answers(successor.survey())
            effects = [
                has_effect(command, before, status)
                for status in answers(statuses).values()
                if status.commands >= command.serial
            ]
            for verdict in (True, False):
                if effects.count(verdict) >= needed:
                    return verdict

            if self._time() >= deadline:
                raise _undecided(statuses, is_taken=is_taken)
            self._sleep(_POLL_SECONDS)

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
        staying = [
            name for name, standing in standings.items() if standing.votes or standing.evicted
        ]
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
    missing = stage(wire.Chunk(configuration=text))
    to_send = [digest for digest in configuration.digests if digest in missing]
    for digest in to_send:
        for offset in range(0, configuration.sizes[digest], CHUNK_BYTES):
            chunk = admin.files.chunk(wire.Chunk(digest=digest, offset=offset))
            chunk.configuration = text
            missing = stage(chunk)
    if missing:
        raise FedfireError("It has not kept the files.")


def has_effect(command: AdminCommand, before: Status, now: Status) -> bool:
    if command.action == "start":
        return now.training or now.campaign > before.campaign
    if command.action == "upgrade":
        return now.upgrade == command.upgrade
    if command.action == "schedule":
        return now.schedule == command.schedule

    standing = now.standings.get(command.node or "")
    if command.action == "revoke":
        withdrawn_through = now.invitations_spent.get(command.node or "", 0)
        return standing is None and withdrawn_through >= (command.withdraws or 0)
    if not standing:
        return False
    if command.member:
        return standing.address == command.member.address and standing.key == command.member.key
    return not standing.evicted


def _has_ended(statuses: Statuses) -> bool:
    if not answers(statuses):
        return False
    common = view(statuses)
    return bool(common.campaign) and not common.training


def _all_have_the_model(statuses: Statuses) -> bool:
    return all(status.model for status in answers(statuses).values())


def _undecided(statuses: Statuses, *, is_taken: bool) -> FedfireError:
    if is_taken:
        cause = "The command is with the nodes but not yet committed, and takes effect once it is."
    else:
        cause = "No node took the command, as another is waiting."
    return FedfireError(cause + _diagnosis(statuses))


def _diagnosis(statuses: Statuses) -> str:
    """A further sentence for an error, if there is one."""
    reason = why_stuck(statuses) if answers(statuses) else None
    return f" {reason}" if reason else ""
