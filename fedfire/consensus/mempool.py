"""What waits for a block: the admin's orders, and proof that a coordinator spoke twice."""

from collections.abc import Iterable

from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.state import FederationState
from fedfire.consensus.state_machine import StateMachine
from fedfire.consensus.validation import PROOF_LIFETIME, is_proven

_MOST_ORDERS = 16


class Mempool:
    def __init__(self, rules: StateMachine) -> None:
        self._rules = rules
        self._orders: dict[int, wire.Order] = {}
        self._proposals: dict[tuple[int, int, str], list[wire.Proposal]] = {}

    def add_command(self, signed: wire.Order, federation: FederationState) -> bool:
        order = self._rules.read_command(signed)
        if not order or not 0 < order.serial - federation.control.orders <= _MOST_ORDERS:
            return False
        return self._orders.setdefault(order.serial, signed).content == signed.content

    def orders(self, federation: FederationState) -> list[wire.Order]:
        """Those that can apply next, in order."""
        waiting: list[wire.Order] = []
        while order := self._orders.get(federation.control.orders + len(waiting) + 1):
            waiting.append(order)
        return waiting

    def add_proposal(self, proposal: wire.Proposal) -> None:
        """It must be signed by its proposer."""
        seen = self._proposals.setdefault(
            (proposal.height, proposal.attempt, proposal.proposer), []
        )
        if len(seen) < 2 and all(other.value != proposal.value for other in seen):
            seen.append(without_block(proposal))

    def proposals(self, federation: FederationState, attempt: int) -> list[wire.Proposal]:
        """Those to show the peers, who may have been told something else."""
        return [
            proposal
            for (height, at, _), seen in self._proposals.items()
            if len(seen) > 1
            or height == federation.height
            or (height > federation.height and at >= attempt - 1)
            for proposal in seen
        ]

    def equivocation(self, federation: FederationState) -> list[wire.Proposal]:
        pairs = (seen for seen in self._proposals.values() if len(seen) > 1)
        return next((pair for pair in pairs if is_proven(self._rules, federation, pair)), [])

    def draft(
        self,
        federation: FederationState,
        updates: Iterable[wire.Update],
        conviction: wire.Proposal | None,
        now: int,
    ) -> wire.Body:
        """The next block: the round's updates, and all that waits."""
        rules = self._rules
        body = wire.Body(
            updates=updates,
            orders=self.orders(federation),
            scheduled=rules.is_due(federation, now),
        )
        if conviction and conviction.ByteSize() < rules.largest_body(federation) // 2:
            body.accusation.proposals.append(conviction)
        else:
            body.accusation.proposals.extend(self.equivocation(federation))
        return body

    def tidy(self, federation: FederationState) -> None:
        self._orders = {
            n: order for n, order in self._orders.items() if n > federation.control.orders
        }
        oldest = federation.height - PROOF_LIFETIME
        self._proposals = {turn: seen for turn, seen in self._proposals.items() if turn[0] > oldest}


def without_block(proposal: wire.Proposal) -> wire.Proposal:
    fields = ("height", "attempt", "backed_in", "value", "proposer", "signature")
    return wire.Proposal(**{field: getattr(proposal, field) for field in fields})
