"""``aggregate_train`` beside Flower's strategies, on the same replies and one thread."""

import argparse
import logging
import tracemalloc
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp.strategy import FedAvg, FedMedian, FedTrimmedAvg, Krum, MultiKrum

from benchmarks.timing import best_milliseconds, row
from fedfire.core.arrays import Matrix, Vector
from fedfire.core.determinism import one_thread
from fedfire.flower import RobustStrategy
from fedfire.flower.grid import LocalGrid
from fedfire.model.heads.head import Head

Work: TypeAlias = Callable[[], object]

HEAD = Head(1280, 256)
REFERENCE_EXAMPLES = 100


class OneRound:
    """A model and its nodes' trained arrays, ready for any strategy to aggregate."""

    def __init__(self, nodes: int) -> None:
        random = np.random.default_rng(0)
        self._start = HEAD.initial_weights(random)
        self._reference = random.random((REFERENCE_EXAMPLES, HEAD.inputs), np.float32)
        self._grid = LocalGrid(ClientApp(), [{}] * nodes, {})
        steps = (random.standard_normal(self._start.size, np.float32) / 300 for _ in range(nodes))
        self._trained = [as_record((self._start + step).astype(np.float32)) for step in steps]

    def by_fedfire(self, defense: str) -> Work:
        labels = np.arange(REFERENCE_EXAMPLES) % 2
        strategy = RobustStrategy(defense, predict=self._predict, labels=labels)
        sent = strategy.configure_train(1, as_record(self._start), ConfigRecord(), self._grid)
        return partial(strategy.aggregate_train, 1, self._replies(sent))

    def by_flower(self, strategy: FedAvg) -> Work:
        sent = [
            self._grid.create_message(RecordDict(), "train", node_id, "")
            for node_id in self._grid.get_node_ids()
        ]
        # FedMedian and FedTrimmedAvg empty the records that they read, so each turn gets new ones.
        return lambda: strategy.aggregate_train(1, self._replies(sent))

    def _replies(self, instructions: Sequence[Message]) -> list[Message]:
        metrics = MetricRecord({"num-examples": 1})
        return [
            Message(
                RecordDict({"arrays": ArrayRecord(dict(arrays)), "metrics": metrics}),
                reply_to=instruction,
            )
            for arrays, instruction in zip(self._trained, instructions, strict=True)
        ]

    def _predict(self, arrays: ArrayRecord) -> Matrix:
        weights = np.concatenate(arrays.to_numpy_ndarrays(), axis=None)
        return HEAD.probabilities(weights, self._reference)


def as_record(weights: Vector) -> ArrayRecord:
    return ArrayRecord(list(HEAD.layout.split(weights).values()))


def peak_megabytes(prepare: Callable[[], Work]) -> int:
    tracemalloc.start()
    work = prepare()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return round(peak / 1e6)


def rivals(nodes: int) -> dict[str, FedAvg]:
    """Flower's nearest strategy to each defense."""
    attackers = 3 * nodes // 10
    return {
        "krum": Krum(num_malicious_nodes=attackers),
        "multi-krum": MultiKrum(
            num_malicious_nodes=attackers, num_nodes_to_select=nodes - 2 * attackers
        ),
        "median": FedMedian(),
        "trimmed-mean": FedTrimmedAvg(beta=0.3),
        "hybrid": FedMedian(),
        "evidence": FedMedian(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=30)
    parser.add_argument("--turns", type=int, default=9)
    parser.add_argument("--defense", help="Only this one.")
    arguments = parser.parse_args()
    logging.disable(logging.INFO)

    one_round = OneRound(arguments.nodes)
    row(f"{arguments.nodes} nodes", "ms", "peak MB", "Flower's", "ms", "peak MB", "times as fast")
    for defense, rival in rivals(arguments.nodes).items():
        if arguments.defense not in (None, defense):
            continue
        preparations = {
            "fedfire": partial(one_round.by_fedfire, defense),
            "flower": partial(one_round.by_flower, rival),
        }
        peaks = {name: peak_megabytes(prepare) for name, prepare in preparations.items()}
        work = {name: prepare() for name, prepare in preparations.items()}
        milliseconds = best_milliseconds(work, arguments.turns)
        row(
            defense,
            round(milliseconds["fedfire"]),
            peaks["fedfire"],
            type(rival).__name__,
            round(milliseconds["flower"]),
            peaks["flower"],
            f"{milliseconds['flower'] / milliseconds['fedfire']:.1f}",
        )


if __name__ == "__main__":
    with one_thread():
        main()
