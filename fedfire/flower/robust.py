"""fedfire's defenses as a strategy for any Flower app."""

import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy
from numpy.typing import ArrayLike

from fedfire.arrays import Matrix, Vector
from fedfire.defenses.chain import create_defense
from fedfire.errors import FedfireError
from fedfire.flower.dense import DenseModel, median_metrics
from fedfire.flower.grid import by_sender, instruction
from fedfire.rounds.admit import admit
from fedfire.rounds.aggregator import Aggregator, ReferenceSet
from fedfire.rounds.record import RoundRecord
from fedfire.rounds.state import State
from fedfire.storage import write_atomically

log = logging.getLogger(__name__)


class RobustStrategy(Strategy):
    """Takes the place of Flower's ``FedAvg``, for nodes that reply with their trained arrays.

    ``defense`` is what ``--defense`` takes. ``predict`` gives the class probabilities of a few
    examples under some arrays, and ``labels`` their classes; ``evidence`` and ``hybrid`` judge
    updates by them. With a ``state_file``, evictions and the defense's memory outlast the
    process. Nodes are named by their ids. After each round, ``record`` says what happened.
    """

    def __init__(
        self,
        defense: str = "evidence",
        *,
        predict: Callable[[ArrayRecord], ArrayLike] | None = None,
        labels: ArrayLike | None = None,
        min_available_nodes: int = 2,
        seed: int = 0,
        state_file: Path | str | None = None,
    ) -> None:
        if (predict is None) != (labels is None):
            raise FedfireError("A reference set needs both predict and labels; pass both or none.")

        def probabilities(weights: Vector) -> Matrix:
            assert predict is not None
            return np.asarray(predict(self._model.arrays(weights)))

        probe = ReferenceSet(np.asarray(labels, np.int64), probabilities) if predict else None
        self._aggregator = Aggregator(create_defense(defense), seed, probe)
        self._defense, self._least = defense, min_available_nodes
        self._file = Path(state_file) if state_file else None
        resumed = self._file and self._file.exists() and State.read(self._file)
        self._state = resumed or State.initial(np.zeros(0, np.float32))
        self._rows: Matrix = np.empty((0, 0), np.float32)
        self._sent: dict[str, Message] = {}
        self.record: RoundRecord | None = None

    @property
    def evicted(self) -> dict[str, str]:
        """The reason for each eviction."""
        return {node: eviction.reason for node, eviction in self._state.evicted.items()}

    def reinstate(self, node: str | int) -> None:
        self._keep(self._state.reinstating(str(node)))

    def summary(self) -> None:
        log.info("Defense %s, with at least %d nodes", self._defense, self._least)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        self._model = DenseModel(arrays)
        weights = self._model.weights
        if self._state.round == 0:
            self._state = State.initial(weights)
        elif self._state.weights.size != weights.size:
            raise FedfireError("The defense's state is for a model of another size; start anew.")
        self._state = replace(self._state, weights=weights)
        return self._instruct(server_round, arrays, config, grid, "train")

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        received = by_sender(self._sent, replies)
        shape = (len(received), self._model.weights.size)
        if self._rows.shape != shape:  # Fresh pages would cost more than most rules do.
            self._rows = np.empty(shape, np.float32)
        admission = admit(received, self._model.read_update, self._rows)
        state, self.record = self._aggregator.conclude(self._state, admission)
        self._keep(state)
        log.info("%s", self.record.describe())
        if not admission.names:
            return None, None
        metrics = median_metrics(received[name][0] for name in admission.names)
        return self._model.arrays(state.weights), metrics

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        return self._instruct(server_round, arrays, config, grid, "evaluate")

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord:
        received = by_sender(self._sent, replies).values()
        return median_metrics(own[0] for own in received if len(own) == 1)

    def _instruct(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid, kind: str
    ) -> list[Message]:
        while len(ids := list(grid.get_node_ids())) < self._least:
            time.sleep(0.2)
        config = ConfigRecord({**config, "server-round": server_round})
        content = RecordDict({"arrays": arrays, "config": config})
        self._sent = {
            str(id): instruction(grid, id, kind, content, str(server_round))
            for id in ids
            if str(id) not in self._state.evicted
        }
        return list(self._sent.values())

    def _keep(self, state: State) -> None:
        self._state = state
        if self._file:
            write_atomically(self._file, state.pack())
