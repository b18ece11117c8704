"""Rebuilds the last state of a chain under rules version 1 or 2, which was never stored.

A block holds its round's updates and scores, but of the defense's decision only a hash. Where
today's defense reaches that very decision, the round is exact. Otherwise it follows the node's
``rounds.jsonl``, which has each update's share to six digits, and each eviction. Those lines are
not signed, so one party rebuilds the state for all, and it begins a new chain.
"""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fedfire.core.errors import FedfireError
from fedfire.core.formatting import spans
from fedfire.defenses.base import Defense
from fedfire.defenses.decision import Decision
from fedfire.defenses.round import Round
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.block_store import BLOCKS
from fedfire.federation.state.commits import (
    BrokenChainError,
    advance,
    block_hash,
    certificate,
    check_link,
    header_of,
)
from fedfire.federation.state.federation_state import FederationState
from fedfire.federation.state.scores import FalseScoresError, Scrutiny, audit_of, decision_digest
from fedfire.federation.state.state_machine import replies_in
from fedfire.migrations.earlier_blocks import requirements_of
from fedfire.migrations.earlier_chains import is_replayable, newest_base, rules_of
from fedfire.rounds.aggregator import Aggregator
from fedfire.rounds.messages import TrainReply
from fedfire.rounds.record import RoundRecord
from fedfire.rounds.selection import median_rates
from fedfire.rounds.step import RoundResult, RoundStep, validation_in

log = logging.getLogger(__name__)


def rebuilt_states(bundle: Bundle) -> Iterator[FederationState]:
    """The state in a node's last snapshot, and then after each block since."""
    store = bundle.block_store
    rebuilder = _Rebuilder(bundle)
    federation = newest_base(store)
    yield federation
    for commit in store.commits_after(federation.height):
        if is_replayable(federation):
            federation = advance(bundle.state_machine, federation, commit).federation
        else:
            federation = rebuilder.advance(federation, commit)
        yield federation

    if federation.height < max(store.heights(BLOCKS), default=0):
        raise BrokenChainError(f"Block {federation.height + 1} is missing.")
    rebuilder.report()


@dataclass
class _Rebuilder:
    """Applies one node's blocks, and notes the rounds that could not be replayed exactly."""

    bundle: Bundle
    recorded_rounds: list[int] = field(default_factory=list)
    unrecorded_rounds: list[int] = field(default_factory=list)

    def advance(self, before: FederationState, commit: wire.Commit) -> FederationState:
        state_machine = self.bundle.state_machine
        certificate(state_machine.domain, before.validators, commit)
        check_link(commit, before.height, before.head)

        header = header_of(commit)
        body = wire.Body.FromString(commit.block.body)
        result = None
        if state_machine.has_round(before, body):
            result = self._conclude(before, header, body)
        concluded = state_machine.after_round(before, header, result)
        after = state_machine.apply(before, header, body, concluded)
        if rules_of(before) == 1:  # It had no learners: whoever joined voted at once.
            after = after.with_control(learners={}).with_voters_settled()

        if after.validators.digest() != header.validators:
            raise BrokenChainError(
                f"The recorded evictions do not fit the voters after block {header.height}."
            )
        return replace(after, height=header.height, head=block_hash(commit))

    def report(self) -> None:
        if self.recorded_rounds:
            log.info(
                "For %s the model follows the log in %s, which is not signed.",
                spans(self.recorded_rounds),
                self.bundle.path,
            )
        if self.unrecorded_rounds:
            log.warning(
                "%s has no log of %s, so this release's defense has decided anew; "
                "another node's bundle may have it.",
                self.bundle.path,
                spans(self.unrecorded_rounds),
            )

    def _conclude(
        self, before: FederationState, header: wire.Header, body: wire.Body
    ) -> RoundResult:
        needs = before.requirements
        if rules_of(before) == 1:  # One update was enough, and the size was the charter's.
            needs = replace(needs, updates=1, members=before.settings.nodes)
        needs = requirements_of(header, needs)

        step = self.bundle.state_machine.step(before)
        record = self._record_of(before)
        defense = _AsCommitted(step.aggregator.defense, header.decision, record)
        result = _StepWithDefense(step.task, defense).conclude(
            before.state,
            before.phase or "evaluate",
            replies_in(body.updates, before.retained),
            needs,
            coordinator=header.coordinator,
            answered_before=[update.node for update in body.updates if update.answered_before],
            audit=audit_of(body.scores, Scrutiny.FORM),
        )

        state = result.state
        if result.decision and decision_digest(result.decision) != header.decision:
            inexact = self.recorded_rounds if defense.can_follow_record else self.unrecorded_rounds
            inexact.append(state.round)
        if self.recorded_rounds or self.unrecorded_rounds:
            state = replace(state, memory={})  # It lacks what those rounds would have added.
        if rules_of(before) == 1 and _lacks_validation(result, body, needs.members):
            state = replace(state, selection=None, best=None)  # Later versions keep them.
        return replace(result, state=state)

    def _record_of(self, before: FederationState) -> RoundRecord | None:
        """That of the next round, unless the node was killed before writing it, or pruned it."""
        with suppress(FedfireError):
            for record in self.bundle.campaign_folder(before.control.campaign).records():
                if record.round == before.state.round + 1:
                    return record
        return None


@dataclass(frozen=True)
class _AsCommitted:
    """A defense that comes as near as it can to the decision with the hash ``committed``."""

    todays: Defense
    committed: bytes
    record: RoundRecord | None

    @property
    def can_follow_record(self) -> bool:
        return bool(self.record and self.record.weights)

    def decide(self, round: Round) -> Decision:
        decision = self._from_published_scores(round)
        if decision is None or decision_digest(decision) != self.committed:
            decision = self._approximate(round)
        if self.record is None:
            return decision
        return replace(decision, suspects=self.record.suspects, evictions=self.record.evictions)

    def _from_published_scores(self, round: Round) -> Decision | None:
        try:
            return self.todays.decide(round)
        except FalseScoresError:  # Today's defense asks for a score that was not taken then.
            return None

    def _approximate(self, round: Round) -> Decision:
        if self.record is None or not self.can_follow_record:
            return self.todays.decide(replace(round, audit=None))
        if sorted(self.record.weights) != sorted(round.names):
            raise BrokenChainError(f"The log of round {self.record.round} is not that block's.")
        shares = np.array([self.record.weights[name] for name in round.names])
        return Decision(shares, chosen=self.record.chosen)


@dataclass(frozen=True)
class _StepWithDefense(RoundStep):
    """Today's round step, with another defense than its task names."""

    defense: Defense

    @cached_property
    def aggregator(self) -> Aggregator:
        return replace(Aggregator.of(self.task), defense=self.defense)


def _lacks_validation(result: RoundResult, body: wire.Body, members: int) -> bool:
    """Whether the round heard the nodes' rates, and too few gave any."""
    if result.record:
        return bool(result.decision) and result.record.validation.balanced_accuracy is None
    reports = [validation_in(TrainReply(update.statement)) for update in body.updates]
    return median_rates(reports, members).balanced_accuracy is None
