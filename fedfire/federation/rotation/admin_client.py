"""The admin's client of a rotating federation."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from typing import TypeVar

import grpc
from pydantic import ValidationError

from fedfire.core.errors import FedfireError
from fedfire.core.formatting import listed
from fedfire.federation.admin.commands import AdminClient, send_files
from fedfire.federation.admin.diagnosis import (
    Statuses,
    able_to_vote,
    answers,
    cut_off,
    explain_strangers,
    largest_agreement,
    view,
)
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.protocol_check import explain_mismatch
from fedfire.federation.members.status import SpokenProtocol, Status
from fedfire.federation.rotation.consensus.validation import CLOCK_SKEW_SECONDS
from fedfire.federation.rotation.peer_client import (
    MAX_PIECE_BYTES,
    PeerClient,
    has_foreign_certificate,
)
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.charter import AdminCommand
from fedfire.federation.state.protocol import PROTOCOL
from fedfire.rounds.participation import MIN_VOTERS, quorum

_CALL_SECONDS = 5
_MAX_STATUS_BYTES = 2**20

Result = TypeVar("Result")


class PeerAdminClient(AdminClient):
    """A client that asks every node, and believes what more of them say than can be Byzantine.

    ``routes`` replaces advertised addresses. Newer ones are learnt from what nodes say. The
    bundle's own node is first asked how it is at ``local``.
    """

    def __init__(
        self, bundle: Bundle, routes: Mapping[str, str] | None = None, local: str | None = None
    ) -> None:
        super().__init__(bundle)
        self._local = local
        self._routes = dict(routes or {})
        self._checkpoint = bundle.checkpoint()
        self._pinned = (self._checkpoint or bundle.charter).validators
        self._advertised = {name: member.address for name, member in self._pinned.members.items()}

    @property
    def addresses(self) -> dict[str, str]:
        return self._advertised | self._routes

    @property
    def max_clock_skew(self) -> float:
        if self.bundle.charter.link == "superlink":
            return super().max_clock_skew
        return CLOCK_SKEW_SECONDS

    def survey(self) -> dict[str, Status | None]:
        self.other_protocols.clear()
        self.strangers.clear()
        statuses = self._for_each(self._ask, self.addresses)
        if answers(statuses):
            common = view(statuses)
            moved = self._learn_addresses(statuses, common)
            statuses |= self._for_each(self._ask, moved)
            self._follow_checkpoint(statuses, common)
        for status in answers(statuses).values():
            status.note_other_protocols(self.other_protocols)
        return {name: statuses.get(name) for name in self._advertised}

    def answering_peers(self) -> Iterator[PeerClient]:
        """A client for the history of each node that answers, open until the next is asked for."""
        for name in answers(self.survey()):
            peer = PeerClient(self.bundle, name, self.addresses[name], MAX_PIECE_BYTES)
            with closing(peer):
                yield peer

    def can_go_on(self, statuses: Statuses) -> bool:
        if not answers(statuses) or not view(statuses).campaign:
            return all(statuses.values())
        voters = _voters(view(statuses))
        return len(able_to_vote(statuses) & voters) >= quorum(len(voters))

    def stage(self, text: str, statuses: Statuses) -> list[str]:
        def obstacle(name: str) -> str | None:
            if name in self.other_protocols:
                return f"{name} speaks another protocol"
            if not statuses.get(name):
                return f"{name} does not answer"
            try:
                self._send_files(name, text)
            except FedfireError as error:
                return f"{name}: {str(error).rstrip('.')}"
            return None

        obstacles = self._for_each(obstacle, statuses)
        reasons = [reason for reason in obstacles.values() if reason]
        voters = _voters(view(statuses))
        following = [name for name in voters if name in obstacles and not obstacles[name]]
        needed = quorum(len(voters))
        if len(following) < needed:
            raise FedfireError(
                f"{len(following)} of the {len(voters)} voters can follow this upgrade, and "
                f"{needed} are needed ({listed(reasons)}); start them with this release of "
                "fedfire, and try again."
            )
        return reasons

    def _learn_addresses(self, statuses: Statuses, common: Status) -> list[str]:
        """Gives the members that are new or have moved. Too few nodes can only add members."""
        known = self.addresses
        told = {name: standing.address for name, standing in common.standings.items()}
        is_believed = len(largest_agreement(statuses)) >= self._witnesses(common)
        self._advertised = told if is_believed else told | self._advertised
        return [name for name, address in self.addresses.items() if known.get(name) != address]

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
        if command.action != "revoke":
            return
        common = view(statuses)
        voters = _voters(common)
        revoked = {command.node or ""}

        # Evicted members fill up the voters, as they would after the command.
        evicted = {name for name, standing in common.standings.items() if standing.evicted}
        after = voters - revoked
        vacancies = max(0, MIN_VOTERS - len(after))
        after |= set(sorted(evicted - after - revoked)[:vacancies])

        able = able_to_vote(statuses) - cut_off(statuses)
        if len(after) >= MIN_VOTERS:
            able -= {
                name for name, status in answers(statuses).items() if status.has_forgotten_votes
            }
        is_harmless = after == voters or not able & revoked
        if not is_harmless and len(able & after) < quorum(len(after)):
            raise FedfireError(
                f"After that nothing could commit: {quorum(len(after))} of the {len(after)} voters "
                f"would be needed, and {listed(sorted(after - able))} cannot vote. First start "
                "them, or revoke those that are lost."
            )

    def _follow_checkpoint(self, statuses: Statuses, common: Status) -> None:
        reported = [status.checkpoint for status in answers(statuses).values() if status.checkpoint]
        counts = Counter(checkpoint.model_dump_json() for checkpoint in reported)
        for checkpoint in reported:
            is_newer = checkpoint.height > (self._checkpoint.height if self._checkpoint else 0)
            if is_newer and counts[checkpoint.model_dump_json()] >= self._witnesses(common):
                self._checkpoint = checkpoint
                self._pinned = checkpoint.validators
                self.bundle.save_checkpoint(checkpoint)

    def _submit(self, command: wire.SignedCommand) -> bool:
        """To all, since any one may keep it to itself."""
        return any(self._for_each(partial(self._submit_to, command), self.addresses).values())

    def _for_each(self, call: Callable[[str], Result], names: Iterable[str]) -> dict[str, Result]:
        with ThreadPoolExecutor(16) as pool:
            return dict(zip(names, pool.map(call, names), strict=True))

    def _ask(self, name: str) -> Status | None:
        answer = self._status_of(name)
        if answer and answer.protocol != PROTOCOL:
            self.other_protocols[name] = answer.protocol
            self.errors[name] = explain_mismatch(name, answer.protocol)
            return None
        return answer if isinstance(answer, Status) else None

    def _status_of(self, name: str) -> Status | SpokenProtocol | None:
        answer = None
        if self._local and name == self.bundle.name:
            answer = self._status_at(name, self._local)
        return answer or self._status_at(name, self.addresses[name])

    def _status_at(self, name: str, address: str) -> Status | SpokenProtocol | None:
        """Of an answer in another protocol, only the number can be read."""
        try:
            with self._peer(name, address) as peer:
                answer = peer.status(_CALL_SECONDS)
            self.heard_at[name] = self._time()
            spoken = SpokenProtocol.model_validate_json(answer)
            if spoken.protocol != PROTOCOL:
                return spoken
            return Status.model_validate_json(answer).model_copy(update={"node": name})
        except ValidationError:
            self.errors[name] = f"The answer of {name} makes no sense."
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.PERMISSION_DENIED:
                self.errors[name] = f"{name} refuses this bundle's key, as revoked or replaced."
            elif has_foreign_certificate(error):
                self.strangers.add(address)
                self.errors[name] = explain_strangers([address])
            else:
                self.errors[name] = f"{name} does not answer ({error.details()!s:.200})."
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
        return closing(PeerClient(self.bundle, name, address, _MAX_STATUS_BYTES))


def _voters(status: Status) -> set[str]:
    return {name for name, standing in status.standings.items() if standing.votes}
