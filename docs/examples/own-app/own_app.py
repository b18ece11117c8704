"""An ordinary Flower app, a logistic regression, defended by fedfire. One node flips its labels."""

import numpy as np
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from fedfire.flower import RobustStrategy

client = ClientApp()
server = ServerApp()


def examples(seed: int) -> tuple[np.ndarray, np.ndarray]:
    features = np.random.default_rng(seed).standard_normal((100, 20))
    return features, (features[:, :3].sum(axis=1) > 0).astype(int)


def probabilities(weights: np.ndarray, features: np.ndarray) -> np.ndarray:
    positive = 1 / (1 + np.exp(-features @ weights))
    return np.column_stack([1 - positive, positive])


def own_examples(context: Context) -> tuple[np.ndarray, np.ndarray]:
    number = int(context.node_config["partition-id"])
    features, labels = examples(number)
    return features, 1 - labels if number == 3 else labels


@client.train()
def train(message: Message, context: Context) -> Message:
    features, labels = own_examples(context)
    (weights,) = message.content["arrays"].to_numpy_ndarrays()
    for _ in range(50):
        weights -= (probabilities(weights, features)[:, 1] - labels) @ features / len(labels)
    return Message(RecordDict({"arrays": ArrayRecord([weights])}), reply_to=message)


@client.evaluate()
def evaluate(message: Message, context: Context) -> Message:
    features, labels = own_examples(context)
    (weights,) = message.content["arrays"].to_numpy_ndarrays()
    accuracy = float((probabilities(weights, features).argmax(axis=1) == labels).mean())
    return Message(RecordDict({"metrics": MetricRecord({"accuracy": accuracy})}), reply_to=message)


@server.main()
def main(grid: Grid, context: Context) -> None:
    features, labels = examples(seed=1000)  # The reference set, which no node trains on.
    strategy = RobustStrategy(
        "evidence",
        predict=lambda arrays: probabilities(arrays.to_numpy_ndarrays()[0], features),
        labels=labels,
        min_available_nodes=5,
    )
    result = strategy.start(grid, ArrayRecord([np.zeros(20)]), num_rounds=8)
    print(f"Median accuracy: {result.evaluate_metrics_clientapp[8]['accuracy']:.2f}")
    for node, reason in strategy.evicted.items():
        print(f"Evicted {node}: {reason}")
