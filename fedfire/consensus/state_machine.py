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
from fedfire.defenses.round import Audit
from fedfire.rounds.admit import Rejection
from fedfire.rounds.messages import MAX_METADATA_BYTES, TrainReply
from fedfire.rounds.record import RoundRecord
from fedfire.rounds.step import RoundResult, RoundStep
from fedfire.tasks.base import Task

_SLACK = 1024  # For names, signatures and framing.


@dataclass(frozen=True)
class Transition:
    """``record`` is there if the block held a training round."""

    federation: FederationState
    record: RoundRecord | None = None


@dataclass(frozen=True)
class StateMachine:
    charter: Charter
    domain: SigningDomain
    task: Task

    @cached_property
    def step(self) -> RoundStep:
        return RoundStep(self.task)

    def genesis(self) -> FederationState:
        control = ControlState(validators=self.charter.validators)
        return FederationState(
            self.charter, 0, self.domain.federation, control, self.step.initial_state()
        )

    @cached_property
    def largest_update(self) -> int:
        return self.task.codec.body_size(self.task.network.layout) + MAX_METADATA_BYTES + _SLACK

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
        self,
        federation: FederationState,
        draft: wire.Body,
        result: RoundResult | None,
        coordinator: str,
        time: int,
    ) -> tuple[wire.Block, Transition]:
        """Seal a body that has all but the scores of its updates' ``result``."""
        header = wire.Header(
            height=federation.height + 1, parent=federation.head, coordinator=coordinator, time=time
        )
        body = wire.Body(scores=publish(result.scores) if result else [])
        body.MergeFrom(draft)
        after, content = self._after(federation, header, body, result), body.SerializeToString()
        header.body, header.decision = (
            sha256(content),
            decision_digest(result.decision if result else None),
        )
        header.state, header.electorate = after.digest, after.validators.digest()
        block = wire.Block(header=header.SerializeToString(), body=content)
        return block, _transition(after, block, result)

    def follow(
        self, federation: FederationState, block: wire.Block, scrutiny: Scrutiny
    ) -> Transition | None:
        """Decide and apply from the published scores. None if the header claims something else."""
        header, body = wire.Header.FromString(block.header), wire.Body.FromString(block.body)
        result = None
        if federation.control.is_training:
            audit = audit_of(body.scores, scrutiny)
            result = self.conclude(federation, body.updates, header.coordinator, audit)
        after = self._after(federation, header, body, result)
        decision = decision_digest(result.decision if result else None)
        claims = (header.decision, header.state, header.electorate)
        is_true = claims == (decision, after.digest, after.validators.digest())
        return _transition(after, block, result) if is_true else None

    def conclude(
        self,
        federation: FederationState,
        updates: Sequence[wire.Update],
        coordinator: str,
        audit: Audit | None = None,
    ) -> RoundResult:
        """The step that the coordinator's strategy took, from updates that are authentic."""
        return self.step.conclude(
            federation.state,
            federation.phase or "evaluate",
            {n: [reply_in(u) for u in updates if u.node == n] for n in federation.retained},
            coordinator=coordinator,
            answered_before=[update.node for update in updates if update.answered_before],
            audit=audit,
        )

    def _after(
        self,
        before: FederationState,
        header: wire.Header,
        body: wire.Body,
        result: RoundResult | None,
    ) -> FederationState:
        federation = before.after_round(result) if result else before
        federation = replace(
            federation, state=replace(federation.state, rotation=federation.rotation)
        )
        if proposals := body.accusation.proposals:
            federation = federation.evicting(proposals[0].proposer, self.charge(before, proposals))
        for command in filter(None, map(self.read_command, body.orders)):
            federation = federation.executing(command, header.time)
        if body.scheduled:
            federation = federation.beginning(header.time)
        return federation.with_voters_settled()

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


def reply_in(update: wire.Update) -> TrainReply | Rejection:
    return TrainReply(update.statement, update.payload) if update.statement else Rejection.NO_REPLY


def _transition(
    after: FederationState, block: wire.Block, result: RoundResult | None
) -> Transition:
    sealed = replace(after, height=after.height + 1, head=sha256(block.header))
    return Transition(sealed, result.record if result else None)
