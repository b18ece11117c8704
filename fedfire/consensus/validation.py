"""A peer's check of a proposal: sound, to be refused, or proof of cheating."""

from collections.abc import Sequence
from dataclasses import dataclass

from google.protobuf.message import DecodeError

from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.scores import FalseScoresError, Scrutiny
from fedfire.consensus.signing import sha256
from fedfire.consensus.state import FederationState
from fedfire.consensus.state_machine import StateMachine, Transition

CLOCK_SKEW_SECONDS = 600
PROOF_LIFETIME = 3  # Blocks for which two proposals still convict.


@dataclass(frozen=True)
class Objection:
    """Any objection costs the coordinator its turn. One that ``convicts`` is exact, and evicts."""

    reason: str
    convicts: bool = False


def is_whole(block: wire.Block, value: bytes) -> bool:
    """Whether this is the very block that a hash names. If not, nobody is to blame for it."""
    try:
        wire.Body.FromString(block.body)
        body_digest = wire.Header.FromString(block.header).body
    except DecodeError:
        return False
    return (sha256(block.header), sha256(block.body)) == (value, body_digest)


def review(
    rules: StateMachine, federation: FederationState, proposal: wire.Proposal, now: float | None
) -> Transition | Objection:
    """For a signed proposal of a new, whole block. Without ``now``, only exact faults count."""
    block = proposal.block
    header, body = wire.Header.FromString(block.header), wire.Body.FromString(block.body)
    if (header.height, header.parent) != (federation.height + 1, federation.head):
        return Objection("its block does not continue the chain")
    if header.coordinator != proposal.proposer or block.ByteSize() > rules.largest_body(federation):
        return Objection("its block is another's, or too large")
    if rules.forgery(federation, body):
        return Objection("an update is forged or altered", convicts=True)
    if reason := _fault_in_updates(rules, federation, body) or _fault_in_records(
        rules, federation, header, body
    ):
        return Objection(reason)
    if (
        now is not None
        and abs(header.time - now) > CLOCK_SKEW_SECONDS + rules.task.settings.timeout
    ):
        return Objection("its clock is far from this node's")
    try:
        transition = rules.follow(
            federation, block, Scrutiny.FORM if now is None else Scrutiny.VALUES
        )
    except FalseScoresError as error:
        return Objection(f"its scores ({error}) are not what this node measures")
    except (ArithmeticError, IndexError, ValueError):
        return Objection("its scores lead to no decision")
    return transition or Objection("its result does not follow from its scores", convicts=True)


def is_proven(
    rules: StateMachine, federation: FederationState, proposals: Sequence[wire.Proposal]
) -> bool:
    culprit = proposals[0].proposer
    key = federation.validators.key(culprit)
    if culprit not in federation.retained or not all(
        rules.domain.is_signed(p, key) for p in proposals
    ):
        return False
    match list(proposals):
        case [one, other]:
            same_turn = (one.height, one.attempt) == (other.height, other.attempt)
            return (
                same_turn
                and one.value != other.value
                and federation.height - one.height < PROOF_LIFETIME
            )
        case [only] if only.backed_in < 0 and is_whole(only.block, only.value):
            verdict = review(rules, federation, only, now=None)
            return isinstance(verdict, Objection) and verdict.convicts
    return False


def _fault_in_updates(
    rules: StateMachine, federation: FederationState, body: wire.Body
) -> str | None:
    names = {update.node for update in body.updates}
    if not federation.phase:
        return "it has updates although no campaign is on" if names else None
    if len(names) < len(body.updates) or not all(
        rules.may_count(federation, u) for u in body.updates
    ):
        return "it counts an update twice, an oversized one, or an evicted node's"
    if len(names) < federation.least_updates:
        return f"it has {len(names)} updates, and {federation.least_updates} are needed"
    return None


def _fault_in_records(
    rules: StateMachine, federation: FederationState, header: wire.Header, body: wire.Body
) -> str | None:
    orders = [rules.read_command(order) for order in body.orders]
    if any(
        not o or o.serial != n for n, o in enumerate(orders, start=federation.control.orders + 1)
    ):
        return "an order is not the admin's, or is replayed"
    if body.scheduled and not rules.is_due(federation, header.time):
        return "no campaign is due"
    if body.accusation.proposals and not is_proven(rules, federation, body.accusation.proposals):
        return "its accusation is not proven"
    return None
