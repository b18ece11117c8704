"""The server's half of a round, the same in every mode: admit, measure, decide, apply."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from pydantic import ValidationError

from fedfire.defenses.decision import Decision
from fedfire.defenses.round import Audit, Scores
from fedfire.model.heads.metrics import Rates
from fedfire.rounds.admit import ABSENCES, Rejection, Replies, admit_replies
from fedfire.rounds.aggregator import Aggregator
from fedfire.rounds.election import Rotation
from fedfire.rounds.messages import EvaluateMetadata, Phase, TrainReply
from fedfire.rounds.participation import Requirements
from fedfire.rounds.record import RoundRecord
from fedfire.rounds.selection import median_rates, with_validation
from fedfire.rounds.state import State
from fedfire.training.tasks.base import Task


@dataclass(frozen=True)
class RoundResult:
    """The state after a round, and how it came about.

    Only training has a ``record``. From the ``scores``, any peer reaches the ``decision``.
    ``seconds`` is the processor time of the aggregation.
    """

    state: State
    record: RoundRecord | None = None
    scores: Scores = field(default_factory=dict)
    decision: Decision | None = None
    seconds: float = 0


@dataclass(frozen=True)
class RoundStep:
    """A task's round at the server: from a state and the clients' replies to the next state."""

    task: Task

    @cached_property
    def aggregator(self) -> Aggregator:
        return Aggregator.of(self.task)

    def initial_state(self) -> State:
        return State.initial(self.task.initial_weights())

    def conclude(
        self,
        state: State,
        phase: Phase,
        replies: Replies,
        needs: Requirements,
        *,
        examples: Mapping[str, int] | None = None,
        coordinator: str | None = None,
        answered_before: Collection[str] = (),
        audit: Audit | None = None,
    ) -> RoundResult:
        """``replies`` has an entry for each client that was asked.

        ``examples`` has the counts that clients gave when they joined, if they did. With a
        ``coordinator`` the rotation moves on, and ``answered_before`` are those who dispute
        their absence from the round before. With an ``audit``, the scores are another party's.
        """
        if phase == "train":
            result = self._train(state, replies, needs, examples, audit)
        else:
            result = self._evaluate(state, replies, needs)
        if coordinator is None:
            return result

        rotation = (state.rotation or Rotation()).after(
            coordinator, list(replies), contributors(replies), answered_before
        )
        record = result.record
        if record:
            record = record.model_copy(update={"coordinator": coordinator})
        return replace(result, state=replace(result.state, rotation=rotation), record=record)

    def _train(
        self,
        state: State,
        replies: Replies,
        needs: Requirements,
        examples: Mapping[str, int] | None,
        audit: Audit | None,
    ) -> RoundResult:
        task = self.task
        aggregator = replace(self.aggregator, nodes=needs.members)
        admission = admit_replies(
            replies, state.round + 1, examples, task.codec, task.network.layout
        ).unless_fewer_than(needs.updates)

        began = time.thread_time()
        outcome = aggregator.decide(state, admission, audit)
        state, record = aggregator.apply(state, admission, outcome)
        seconds = time.thread_time() - began

        record = record.model_copy(update={"accuracy": task.accuracy(state.weights)})
        if not outcome:
            return RoundResult(state, record, seconds=seconds)
        round, decision = outcome
        return RoundResult(state, record, round.scores, decision, seconds)

    def _evaluate(self, state: State, replies: Replies, needs: Requirements) -> RoundResult:
        rates = [validation_in(received[0]) for received in replies.values() if len(received) == 1]
        return RoundResult(with_validation(state, median_rates(rates, needs.members)))


def contributors(replies: Replies) -> list[str]:
    """Those that sent anything, sound or not."""
    return [
        name
        for name, received in replies.items()
        if any(reply not in ABSENCES for reply in received)
    ]


def validation_in(reply: TrainReply | Rejection) -> Rates:
    """The rates in a reply to an evaluation. Any other reply gives none."""
    if isinstance(reply, Rejection):
        return Rates()
    try:
        return EvaluateMetadata.model_validate_json(reply.metadata).validation
    except ValidationError:
        return Rates()
