"""Rosters of a federation's members, whose signatures vouch for their replies."""

from abc import abstractmethod
from collections.abc import Collection, Mapping

from flwr.app import Message
from flwr.serverapp import Grid

from fedfire.federation.state.chain import FederationState
from fedfire.federation.state.signing import request_digest
from fedfire.federation.state.state_machine import StateMachine, reply_in
from fedfire.flower.grid import PeerGrid
from fedfire.flower.messages import failure_in, read_signed
from fedfire.flower.roster import AttributedReply, Roster, UnattributableReplyError
from fedfire.rounds.messages import TrainRequest

_APP_FAILURES = {1, 2}  # Flower's codes. After any other error, the node may come back.


class SignedRoster(Roster):
    def __init__(self, state_machine: StateMachine, federation: FederationState) -> None:
        self._state_machine, self._federation = state_machine, federation

    @property
    def members(self) -> Collection[str]:
        return self._federation.retained

    def attribute(
        self, asked: str, phase: str, request: TrainRequest, reply: Message
    ) -> AttributedReply:
        if not (update := read_signed(reply)):
            raise UnattributableReplyError(failure_in(reply) or "a malformed reply")
        key = self._federation.validators.key(update.node)
        is_signed = self._state_machine.domain.is_signed(
            update, key, self._signed_over(phase, request)
        )
        if not is_signed or (asked in self.members and update.node != asked):
            raise UnattributableReplyError("a reply that it did not sign")
        if not self._state_machine.may_count(self._federation, update):
            raise UnattributableReplyError("an oversized reply")
        return AttributedReply(update.node, reply_in(update), update)

    @abstractmethod
    def _signed_over(self, phase: str, request: TrainRequest) -> bytes: ...


class PeerRoster(SignedRoster):
    """Peers sign over the last block. On a coordinator's fresh SuperLink they have no names."""

    members_hold_model = True

    def connected(self, grid: Grid) -> Mapping[str, int]:
        if isinstance(grid, PeerGrid):
            return grid.node_ids
        return {f"#{id}": id for id in grid.get_node_ids()}

    def _signed_over(self, phase: str, request: TrainRequest) -> bytes:
        return self._federation.head


class RegisteredRoster(SignedRoster):
    """A fixed server's SuperLink knows its sites by name, and they sign over the very request."""

    def connected(self, grid: Grid) -> dict[str, int]:
        return {node.name: node.node_id for node in grid.get_nodes() if node.name in self.members}

    def awaits_more(self, answered: Collection[str]) -> bool:
        """A site that drops out is waited for in one round, and not in the next."""
        state, needs = self._federation.state, self._federation.requirements
        is_first = state.round == self._federation.control.began_after
        return len(answered) < max(needs.replies, needs.updates) or any(
            name not in answered and (is_first or state.credited.get(name) == state.round)
            for name in self._federation.retained
        )

    def should_ask_again(self, reply: Message) -> bool:
        return reply.has_error() and reply.error.code not in _APP_FAILURES

    def _signed_over(self, phase: str, request: TrainRequest) -> bytes:
        return request_digest(phase, request)
