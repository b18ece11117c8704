"""From a ledger and a block to the next ledger, the same on every node."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pydantic import ValidationError

from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.charter import AdminCommand, Charter
from fedfire.consensus.scores import Scrutiny, audit_of, decision_digest, publish
from fedfire.consensus.signing import SigningDomain, sha256
from fedfire.consensus.state import ControlState, FederationState
from fedfire.defenses.round import Audit, Scores
from fedfire.learning.metrics import Rates
from fedfire.rounds.admit import admit_replies
from fedfire.rounds.messages import MAX_METADATA_BYTES, EvaluateReply, TrainReply
from fedfire.rounds.record import RoundRecord
from fedfire.rounds.selection import median_rates, selecting
from fedfire.tasks.fire import Kit

_SLACK = 1024  # For names, signatures and framing.


@dataclass(frozen=True)
class Transition:
    """``record`` is there if the block held a training round."""

    federation: FederationState
    record: RoundRecord | None = None
    scores: Scores | None = None
    decision: bytes = b""


@dataclass(frozen=True)
class StateMachine:
    charter: Charter
    domain: SigningDomain
    kit: Kit

    def genesis(self) -> FederationState:
        control = ControlState(validators=self.charter.validators)
        return FederationState(0, self.domain.federation, control, self.kit.initial_state())

    @cached_property
    def largest_update(self) -> int:
        return self.kit.codec.body_size(self.kit.head.layout) + MAX_METADATA_BYTES + _SLACK

    def largest_body(self, federation: FederationState, newcomers: int = 0) -> int:
        """Room for a round's updates and scores, and for a proof that holds as much again."""
        nodes = len(federation.validators.members) + newcomers
        return 2 * nodes * (self.largest_update + 64 * nodes + _SLACK) + 64 * _SLACK

    def is_due(self, federation: FederationState, time: float) -> bool:
        every, control = self.charter.every_seconds, federation.control
        return bool(every and not control.is_training and time >= control.began_at + every)

    def read_command(self, signed: wire.Order) -> AdminCommand | None:
        if signed.ByteSize() > _SLACK or not self.domain.is_signed(signed, self.charter.admin_key):
            return None
        try:
            return AdminCommand.model_validate_json(signed.content)
        except ValidationError:
            return None

    def build(
        self, federation: FederationState, draft: wire.Body, coordinator: str, time: int
    ) -> wire.Block:
        """Measure, and seal a body that has all but its scores."""
        header = wire.Header(
            height=federation.height + 1, parent=federation.head, coordinator=coordinator, time=time
        )
        transition = self._transition(federation, header, draft, None)
        body = wire.Body(scores=publish(transition.scores or {}))
        body.MergeFrom(draft)
        content = body.SerializeToString()
        header.body, header.decision = sha256(content), transition.decision
        header.state = transition.federation.digest
        header.electorate = transition.federation.validators.digest()
        return wire.Block(header=header.SerializeToString(), body=content)

    def follow(
        self, federation: FederationState, block: wire.Block, scrutiny: Scrutiny
    ) -> Transition | None:
        """Decide and apply from the published scores. None if the header claims something else."""
        header, body = wire.Header.FromString(block.header), wire.Body.FromString(block.body)
        transition = self._transition(federation, header, body, audit_of(body.scores, scrutiny))
        after = replace(transition.federation, height=header.height, head=sha256(block.header))
        results = (transition.decision, after.digest, after.validators.digest())
        claims = (header.decision, header.state, header.electorate)
        return replace(transition, federation=after) if results == claims else None

    def conclude(
        self,
        federation: FederationState,
        updates: Sequence[wire.Update],
        audit: Audit | None = None,
    ) -> Transition:
        """The next round of a campaign, or its end, from updates that are authentic."""
        if federation.phase(self.kit.settings) == "train":
            return self._train(federation, updates, audit)
        return self._end(federation, updates)

    def _transition(
        self, before: FederationState, header: wire.Header, body: wire.Body, audit: Audit | None
    ) -> Transition:
        rotation, transition = before.rotation, Transition(before)
        if before.control.is_training:
            transition = self.conclude(before, body.updates, audit)
            answered = [update.node for update in body.updates if update.statement]
            protesting = [update.node for update in body.updates if update.answered_before]
            rotation = rotation.after(header.coordinator, before.retained, answered, protesting)
        federation = replace(
            transition.federation, state=replace(transition.federation.state, rotation=rotation)
        )
        if proposals := body.accusation.proposals:
            federation = federation.evicting(proposals[0].proposer, self.charge(before, proposals))
        for order in filter(None, map(self.read_command, body.orders)):
            federation = federation.executing(order, header.time)
        if body.scheduled:
            federation = federation.beginning(header.time)
        record = transition.record and transition.record.model_copy(
            update={"coordinator": header.coordinator}
        )
        return replace(transition, federation=federation.with_voters_settled(), record=record)

    def charge(self, federation: FederationState, proposals: Sequence[wire.Proposal]) -> str:
        """What an accusation says, if it is true."""
        signed = f"as coordinator of block {proposals[0].height}, it signed"
        if len(proposals) > 1:
            return f"{signed} two different proposals"
        if forged := self.forgery(federation, wire.Body.FromString(proposals[0].block.body)):
            return f"{signed} an update of {forged.node[:64]!r} that is forged or altered"
        return f"{signed} a result that does not follow from its scores"

    def forgery(self, federation: FederationState, body: wire.Body) -> wire.Update | None:
        return next((u for u in body.updates if not self.is_authentic(federation, u)), None)

    def is_authentic(self, federation: FederationState, update: wire.Update) -> bool:
        return self.domain.is_signed(
            update, federation.validators.key(update.node), federation.head
        )

    def may_count(self, federation: FederationState, update: wire.Update) -> bool:
        return update.node in federation.retained and update.ByteSize() <= self.largest_update

    def _train(
        self, federation: FederationState, updates: Sequence[wire.Update], audit: Audit | None
    ) -> Transition:
        kit, state = self.kit, federation.state
        reports = {
            name: [
                TrainReply(u.statement, u.payload)
                for u in updates
                if u.node == name and u.statement
            ]
            for name in federation.retained
        }
        admission = admit_replies(reports, state.round + 1, None, kit.codec, kit.head.layout)
        ruling = kit.aggregator.decide(state, admission, audit)
        state, record = kit.aggregator.apply(state, admission, ruling)
        transition = Transition(replace(federation, state=state), record)
        if not ruling:
            return transition
        return replace(transition, scores=ruling[0].scores, decision=decision_digest(ruling[1]))

    def _end(self, federation: FederationState, updates: Sequence[wire.Update]) -> Transition:
        rates = median_rates([_validation(update) for update in updates], self.kit.settings.nodes)
        return Transition(
            replace(federation, state=selecting(federation.state, rates)).changing(
                is_training=False
            )
        )


def _validation(update: wire.Update) -> Rates:
    try:
        return EvaluateReply.model_validate_json(update.statement).validation
    except ValidationError:
        return Rates()
