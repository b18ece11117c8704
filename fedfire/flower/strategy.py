"""The strategy of fedfire's own app: packed updates from named sites."""

import logging
import time
from collections.abc import Callable, Iterable
from typing import TypeAlias

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from fedfire.flower.grid import by_sender, instruction
from fedfire.flower.messages import EVALUATE, TRAIN, TrainRequest, read_answer, read_report
from fedfire.flower.roster import Roster
from fedfire.rounds.admit import Replies, admit_replies
from fedfire.rounds.messages import EvaluateReply
from fedfire.rounds.record import RoundRecord
from fedfire.rounds.selection import median_rates, selecting
from fedfire.rounds.state import State
from fedfire.tasks.base import Setup

# How a simulation puts in the forgeries of attackers who see the honest updates.
Interception: TypeAlias = Callable[[State, Replies], Replies]

log = logging.getLogger(__name__)


class FireStrategy(Strategy):
    """The model and the round's number come from ``state``, so that a run can resume.

    ``seconds`` has the processor time that each round's aggregation took.
    """

    def __init__(
        self, kit: Setup, roster: Roster, state: State, intercept: Interception | None = None
    ) -> None:
        self.kit, self.roster, self.state, self._intercept = kit, roster, state, intercept
        self.record = RoundRecord(round=state.round, admitted=[], rejected={})
        self.seconds: list[float] = []
        self._sent: dict[str, Message] = {}

    def summary(self) -> None:
        settings = self.kit.settings
        log.info("Defense %s, compression %s", settings.defense, settings.compression)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        return self._instruct(grid, TRAIN)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord, MetricRecord]:
        kit, received = self.kit, by_sender(self._sent, replies)
        reports: Replies = {
            name: [read_report(reply) for reply in received.get(name, [])]
            for name in self.roster.names
            if name not in self.state.evicted
        }
        if self._intercept:
            reports = self._intercept(self.state, reports)
        admission = admit_replies(
            reports, self.state.round + 1, self.roster.examples, kit.codec, kit.head.layout
        )
        began = time.thread_time()
        self.state, record = kit.aggregator.conclude(self.state, admission)
        self.seconds.append(time.thread_time() - began)
        self.record = record.model_copy(update={"accuracy": kit.accuracy(self.state.weights)})
        return ArrayRecord([self.state.weights]), MetricRecord({"admitted": len(admission.names)})

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        return self._instruct(grid, EVALUATE)

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord:
        received = by_sender(self._sent, replies).values()
        verdicts = [read_answer(own[0], EvaluateReply) for own in received if len(own) == 1]
        rates = median_rates([v.validation for v in verdicts if v], self.kit.settings.nodes)
        self.state = selecting(self.state, rates)
        return MetricRecord(rates.model_dump(exclude_none=True))

    def _instruct(self, grid: Grid, kind: str) -> list[Message]:
        self.roster.refresh(grid)
        state, number = self.state, self.state.round + 1
        self._sent = {
            name: instruction(
                grid,
                id,
                kind,
                TrainRequest(number, state.credited.get(name, 0), state.weights).content(),
                str(number),
            )
            for name, id in sorted(self.roster.ids.items())
            if name not in state.evicted
        }
        return list(self._sent.values())
