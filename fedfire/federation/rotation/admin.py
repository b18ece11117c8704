"""The admin's client of a rotating federation."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from typing import TypeVar

import grpc
from pydantic import ValidationError

from fedfire.core.errors import FedfireError
from fedfire.core.formatting import listed
from fedfire.federation.admin.client import AdminClient, send_files
from fedfire.federation.admin.diagnosis import (
    Statuses,
    able_to_vote,
    cut_off,
    largest_agreement,
    view,
)
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.status import Status
from fedfire.federation.rotation.client import PeerClient
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.charter import AdminCommand
from fedfire.federation.state.protocol import PROTOCOL
from fedfire.rounds.participation import MIN_VOTERS, quorum

_CALL_SECONDS, _LARGEST_STATUS = 5, 2**20

Result = TypeVar("Result")


class PeerAdminClient(AdminClient):
    """``routes`` replaces advertised addresses. Newer ones are learnt from what nodes say.

    The bundle's own node is first asked how it is at ``local``.
    """

    def __init__(
        self, bundle: Bundle, routes: Mapping[str, str] | None = None, local: str | None = None
    ) -> None:
        super().__init__(bundle)
        self._local = {bundle.name: local} if local else {}
        self._routes, self._checkpoint = dict(routes or {}), bundle.checkpoint()
        self._pinned = (
            self._checkpoint.validators if self._checkpoint else bundle.charter.validators
        )
        self._advertised = {name: member.address for name, member in self._pinned.members.items()}

    @property
    def addresses(self) -> dict[str, str]:
        return self._advertised | self._routes

    def survey(self) -> dict[str, Status | None]:
        statuses = self._ask(self.addresses)
        if answers := [own for own in statuses.values() if own]:
            common, known = view(statuses), self.addresses
            told = {name: own.address for name, own in common.standings.items()}
            is_believed = len(largest_agreement(answers)) >= self._witnesses(common)
            self._advertised = told if is_believed else told | self._advertised
            statuses |= self._ask({n: a for n, a in self.addresses.items() if known.get(n) != a})
            self._follow_checkpoint([own for own in statuses.values() if own], common)
        return {name: statuses.get(name) for name in self._advertised}

    def can_go_on(self, statuses: Statuses) -> bool:
        if not any(statuses.values()) or not (common := view(statuses)).campaign:
            return all(statuses.values())
        voters = _voters(common)
        return len(able_to_vote(statuses) & voters) >= quorum(len(voters))

    def stage(self, text: str, statuses: Statuses) -> list[str]:
        voters = _voters(view(statuses))

        def obstacle(name: str) -> str | None:
            if not (own := statuses.get(name)):
                return f"{name} does not answer"
            if own.protocol != PROTOCOL:
                return f"{name} runs {own.versions or 'an earlier fedfire'}"
            try:
                self._send_files(name, text)
            except FedfireError as error:
                return f"{name}: {str(error).rstrip('.')}"
            return None

        obstacles = self._for_each(obstacle, statuses)
        reasons = list(filter(None, obstacles.values()))
        following = [name for name in voters if name in obstacles and not obstacles[name]]
        if len(following) < (needed := quorum(len(voters))):
            raise FedfireError(
                f"{len(following)} of the {len(voters)} voters can follow this upgrade, and "
                f"{needed} are needed ({listed(reasons)}); upgrade fedfire "
                "there, and try again."
            )
        return reasons

    def _witnesses(self, common: Status) -> int:
        """By the members that this bundle knows, since one node could claim to be the only one."""
        members = max(len(self._pinned.members), len(common.standings))
        return min(members - quorum(members) + 1, max(2, len(common.standings)))

    def _confirmations(self, before: Status) -> int:
        """Two even where none can be Byzantine, so that one lost disk does not undo it."""
        return max(self._witnesses(before), min(2, len(_voters(before))))

    def _refuse_if_harmful(self, command: AdminCommand, statuses: Statuses) -> None:
        """A change of voters must leave a quorum that is up. A learner changes none."""
        super()._refuse_if_harmful(command, statuses)
        common, able = view(statuses), able_to_vote(statuses) - cut_off(statuses)
        voters, named = _voters(common), {command.node or ""}
        if command.action != "revoke":
            return
        evicted = {name for name, own in common.standings.items() if own.evicted}
        after = voters - named
        after |= set(sorted(evicted - after - named)[: max(0, MIN_VOTERS - len(after))])
        if len(after) >= MIN_VOTERS:
            able -= {name for name, own in statuses.items() if own and own.has_forgotten_votes}
        is_harmless = after == voters or not able & named
        if not is_harmless and len(able & after) < quorum(len(after)):
            raise FedfireError(
                f"After that nothing could commit: {quorum(len(after))} of the {len(after)} voters "
                f"would be needed, and {listed(sorted(after - able))} cannot vote. First start "
                "them, or revoke those that are lost."
            )

    def _follow_checkpoint(self, answers: list[Status], common: Status) -> None:
        said = Counter(own.checkpoint.model_dump_json() for own in answers if own.checkpoint)
        for checkpoint in (own.checkpoint for own in answers if own.checkpoint):
            is_newer = checkpoint.height > (self._checkpoint.height if self._checkpoint else 0)
            if is_newer and said[checkpoint.model_dump_json()] >= self._witnesses(common):
                self._checkpoint, self._pinned = checkpoint, checkpoint.validators
                self.bundle.save_checkpoint(checkpoint)

    def _submit(self, command: wire.SignedCommand) -> bool:
        """To all, since any one may keep it to itself."""
        return any(self._for_each(partial(self._submit_to, command), self.addresses).values())

    def _ask(self, addresses: Mapping[str, str]) -> dict[str, Status | None]:
        return self._for_each(self._status_of, addresses)

    def _for_each(self, call: Callable[[str], Result], names: Iterable[str]) -> dict[str, Result]:
        with ThreadPoolExecutor(16) as pool:
            return dict(zip(names, pool.map(call, names), strict=True))

    def _status_of(self, name: str) -> Status | None:
        own = self._status_at(name, self._local[name]) if name in self._local else None
        return own or self._status_at(name, self.addresses[name])

    def _status_at(self, name: str, address: str) -> Status | None:
        with self._peer(name, address) as peer:
            try:
                answer, self.heard_at[name] = peer.status(_CALL_SECONDS), self._time()
                return Status.model_validate_json(answer).model_copy(update={"node": name})
            except ValidationError:
                self.errors[name] = f"The answer of {name} makes no sense."
            except grpc.RpcError as error:
                self.errors[name] = f"{name} does not answer ({error.details()!s:.200})."
                if error.code() == grpc.StatusCode.PERMISSION_DENIED:
                    self.errors[name] = f"{name} refuses this bundle's key, as revoked or replaced."
        return None

    def _submit_to(self, command: wire.SignedCommand, name: str) -> bool:
        with self._peer(name) as peer, suppress(grpc.RpcError):
            peer.submit(command, _CALL_SECONDS)
            return True
        return False

    def _send_files(self, name: str, text: str) -> None:
        with self._peer(name) as peer:
            send_files(self.bundle, text, peer.stage)

    def _peer(self, name: str, address: str | None = None) -> closing[PeerClient]:
        address = address or self.addresses[name]
        return closing(PeerClient(self.bundle, name, address, _LARGEST_STATUS))


def _voters(status: Status) -> set[str]:
    return {name for name, standing in status.standings.items() if standing.votes}
