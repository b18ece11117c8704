"""From a ledger and a block to the next ledger, the same on every node."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pydantic import ValidationError

from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.charter import Charter, Order
from fedfire.consensus.scores import Scrutiny, audit_of, decision_digest, publish
from fedfire.consensus.signing import Notary, sha256
from fedfire.consensus.state import Affairs, Ledger
from fedfire.defenses.round import Audit, Scores
from fedfire.learning.metrics import Rates
from fedfire.rounds.admit import admit_reports
from fedfire.rounds.messages import MAX_STATEMENT_BYTES, Report, Verdict
from fedfire.rounds.record import RoundRecord
from fedfire.rounds.selection import median_rates, selecting
from fedfire.tasks.fire import Kit

_SLACK = 1024  # For names, signatures and framing.


@dataclass(frozen=True)
class Outcome:
    """``record`` is there if the block held a training round."""

    ledger: Ledger
    record: RoundRecord | None = None
    scores: Scores | None = None
    decision: bytes = b""


@dataclass(frozen=True)
class Rulebook:
    charter: Charter
    notary: Notary
    kit: Kit

    def genesis(self) -> Ledger:
        affairs = Affairs(electorate=self.charter.electorate)
        return Ledger(0, self.notary.federation, affairs, self.kit.initial_state())

    @cached_property
    def largest_update(self) -> int:
        return self.kit.codec.body_size(self.kit.head.layout) + MAX_STATEMENT_BYTES + _SLACK

    def largest_body(self, ledger: Ledger, newcomers: int = 0) -> int:
        """Room for a round's updates and scores, and for a proof that holds as much again."""
        nodes = len(ledger.electorate.members) + newcomers
        return 2 * nodes * (self.largest_update + 64 * nodes + _SLACK) + 64 * _SLACK

    def is_due(self, ledger: Ledger, time: float) -> bool:
        every, affairs = self.charter.every_seconds, ledger.affairs
        return bool(every and not affairs.is_training and time >= affairs.began_at + every)

    def read_order(self, signed: wire.Order) -> Order | None:
        if signed.ByteSize() > _SLACK or not self.notary.is_signed(signed, self.charter.admin_key):
            return None
        try:
            return Order.model_validate_json(signed.content)
        except ValidationError:
            return None

    def build(self, ledger: Ledger, draft: wire.Body, coordinator: str, time: int) -> wire.Block:
        """Measure, and seal a body that has all but its scores."""
        header = wire.Header(
            height=ledger.height + 1, parent=ledger.head, coordinator=coordinator, time=time
        )
        outcome = self._outcome(ledger, header, draft, None)
        body = wire.Body(scores=publish(outcome.scores or {}))
        body.MergeFrom(draft)
        content = body.SerializeToString()
        header.body, header.decision = sha256(content), outcome.decision
        header.state = outcome.ledger.digest
        header.electorate = outcome.ledger.electorate.digest()
        return wire.Block(header=header.SerializeToString(), body=content)

    def follow(self, ledger: Ledger, block: wire.Block, scrutiny: Scrutiny) -> Outcome | None:
        """Decide and apply from the published scores. None if the header claims something else."""
        header, body = wire.Header.FromString(block.header), wire.Body.FromString(block.body)
        outcome = self._outcome(ledger, header, body, audit_of(body.scores, scrutiny))
        after = replace(outcome.ledger, height=header.height, head=sha256(block.header))
        results = (outcome.decision, after.digest, after.electorate.digest())
        claims = (header.decision, header.state, header.electorate)
        return replace(outcome, ledger=after) if results == claims else None

    def conclude(
        self, ledger: Ledger, updates: Sequence[wire.Update], audit: Audit | None = None
    ) -> Outcome:
        """The next round of a campaign, or its end, from updates that are authentic."""
        if ledger.task(self.kit.settings) == "train":
            return self._train(ledger, updates, audit)
        return self._end(ledger, updates)

    def _outcome(
        self, before: Ledger, header: wire.Header, body: wire.Body, audit: Audit | None
    ) -> Outcome:
        rotation, outcome = before.rotation, Outcome(before)
        if before.affairs.is_training:
            outcome = self.conclude(before, body.updates, audit)
            answered = [update.node for update in body.updates if update.statement]
            protesting = [update.node for update in body.updates if update.answered_before]
            rotation = rotation.after(header.coordinator, before.retained, answered, protesting)
        ledger = replace(outcome.ledger, state=replace(outcome.ledger.state, rotation=rotation))
        if proposals := body.accusation.proposals:
            ledger = ledger.evicting(proposals[0].proposer, self.charge(before, proposals))
        for order in filter(None, map(self.read_order, body.orders)):
            ledger = ledger.obeying(order, header.time)
        if body.scheduled:
            ledger = ledger.beginning(header.time)
        record = outcome.record and outcome.record.model_copy(
            update={"coordinator": header.coordinator}
        )
        return replace(outcome, ledger=ledger.with_voters_settled(), record=record)

    def charge(self, ledger: Ledger, proposals: Sequence[wire.Proposal]) -> str:
        """What an accusation says, if it is true."""
        signed = f"as coordinator of block {proposals[0].height}, it signed"
        if len(proposals) > 1:
            return f"{signed} two different proposals"
        if forged := self.forgery(ledger, wire.Body.FromString(proposals[0].block.body)):
            return f"{signed} an update of {forged.node[:64]!r} that is forged or altered"
        return f"{signed} a result that does not follow from its scores"

    def forgery(self, ledger: Ledger, body: wire.Body) -> wire.Update | None:
        return next((u for u in body.updates if not self.is_authentic(ledger, u)), None)

    def is_authentic(self, ledger: Ledger, update: wire.Update) -> bool:
        return self.notary.is_signed(update, ledger.electorate.key(update.node), ledger.head)

    def may_count(self, ledger: Ledger, update: wire.Update) -> bool:
        return update.node in ledger.retained and update.ByteSize() <= self.largest_update

    def _train(
        self, ledger: Ledger, updates: Sequence[wire.Update], audit: Audit | None
    ) -> Outcome:
        kit, state = self.kit, ledger.state
        reports = {
            name: [
                Report(u.statement, u.payload) for u in updates if u.node == name and u.statement
            ]
            for name in ledger.retained
        }
        admission = admit_reports(reports, state.round + 1, None, kit.codec, kit.head.layout)
        ruling = kit.aggregator.decide(state, admission, audit)
        state, record = kit.aggregator.apply(state, admission, ruling)
        outcome = Outcome(replace(ledger, state=state), record)
        if not ruling:
            return outcome
        return replace(outcome, scores=ruling[0].scores, decision=decision_digest(ruling[1]))

    def _end(self, ledger: Ledger, updates: Sequence[wire.Update]) -> Outcome:
        rates = median_rates([_validation(update) for update in updates], self.kit.settings.nodes)
        return Outcome(
            replace(ledger, state=selecting(ledger.state, rates)).changing(is_training=False)
        )


def _validation(update: wire.Update) -> Rates:
    try:
        return Verdict.model_validate_json(update.statement).validation
    except ValidationError:
        return Rates()
