"""``aggregate_train`` beside Flower's strategies, on the same replies and one thread."""

import argparse
import logging
import tracemalloc

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp.strategy import FedMedian, FedTrimmedAvg, Krum, MultiKrum

from benchmarks.timing import best_milliseconds, row
from fedfire.core.determinism import one_thread
from fedfire.flower import RobustStrategy
from fedfire.flower.grid import LocalGrid
from fedfire.model.heads.head import Head

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--nodes", type=int, default=30)
parser.add_argument("--turns", type=int, default=9)
parser.add_argument("--defense", help="Only this one.")
arguments = parser.parse_args()
nodes, attackers = arguments.nodes, 3 * arguments.nodes // 10
logging.disable(logging.INFO)

random, head = np.random.default_rng(0), Head(1280, 256)
start, reference = head.initial_weights(random), random.random((100, 1280), np.float32)
grid = LocalGrid(ClientApp(), [{}] * nodes, {})


def record(weights):
    return ArrayRecord(list(head.layout.split(weights).values()))


def predict(arrays):
    return head.probabilities(np.concatenate(arrays.to_numpy_ndarrays(), axis=None), reference)


trained = [
    record(start + random.standard_normal(start.size, np.float32) / 300) for _ in range(nodes)
]


def replies(instructions):
    metrics = MetricRecord({"num-examples": 1})
    return [
        Message(RecordDict({"arrays": arrays, "metrics": metrics}), reply_to=instruction)
        for arrays, instruction in zip(trained, instructions, strict=True)
    ]


def ours(defense):
    strategy = RobustStrategy(defense, predict=predict, labels=np.arange(100) % 2)
    received = replies(strategy.configure_train(1, record(start), ConfigRecord(), grid))
    return lambda: strategy.aggregate_train(1, received)


def flowers(strategy):
    sent = [grid.create_message(RecordDict(), "train", id, "") for id in grid.get_node_ids()]

    # FedMedian and FedTrimmedAvg empty the records that they read.
    def aggregate():
        received = replies(sent)
        for reply in received:
            reply.content["arrays"] = ArrayRecord(dict(reply.content["arrays"]))
        strategy.aggregate_train(1, received)

    return aggregate


def peak_megabytes(make):
    tracemalloc.start()
    make()()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return round(peak / 1e6)


RIVALS = {
    "krum": Krum(num_malicious_nodes=attackers),
    "multi-krum": MultiKrum(
        num_malicious_nodes=attackers, num_nodes_to_select=nodes - 2 * attackers
    ),
    "median": FedMedian(),
    "trimmed-mean": FedTrimmedAvg(beta=0.3),
    "hybrid": FedMedian(),
    "evidence": FedMedian(),
}
row(f"{nodes} nodes", "ms", "peak MB", "Flower's", "ms", "peak MB", "times as fast")
with one_thread():
    for defense, rival in RIVALS.items():
        if arguments.defense not in (None, defense):
            continue
        makers = {"ours": lambda d=defense: ours(d), "theirs": lambda r=rival: flowers(r)}
        peaks = {name: peak_megabytes(make) for name, make in makers.items()}
        ms = best_milliseconds({name: make() for name, make in makers.items()}, arguments.turns)
        mine, theirs = ((round(ms[name]), peaks[name]) for name in makers)
        row(defense, *mine, type(rival).__name__, *theirs, f"{ms['theirs'] / ms['ours']:.1f}")
