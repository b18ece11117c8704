"""The recipe of Flower's PyTorch quickstart, with BatchNorm and label skew.

Only the strategy is fedfire's. With ``FedAvg(fraction_evaluate=...)`` it is an ordinary Flower app.
"""

from functools import cache

import numpy as np
import torch
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from torch import Tensor, nn

from fedfire.flower import RobustStrategy

client = ClientApp()
server = ServerApp()


def network(arrays: ArrayRecord | None = None) -> nn.Module:
    model = nn.Sequential(
        *(nn.Conv2d(3, 6, 5), nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)),
    )
    if arrays:
        model.load_state_dict(arrays.to_torch_state_dict())
    return model


def logits(arrays: ArrayRecord, images: Tensor) -> Tensor:
    with torch.no_grad():
        return network(arrays).eval()(images)


def accuracy(arrays: ArrayRecord, images: Tensor, labels: Tensor) -> float:
    return (logits(arrays, images).argmax(dim=1) == labels).float().mean().item()


@cache
def split(path: str, *, is_test: bool) -> tuple[Tensor, Tensor]:
    with np.load(path) as data:
        rows = data["is_test"] == is_test
        images = torch.tensor(data["x"][rows]).permute(0, 3, 1, 2) / 127.5 - 1
        return images, torch.tensor(data["y"][rows]).long()


def own_examples(context: Context) -> tuple[Tensor, Tensor]:
    """Each class is dealt among the nodes in shares from a Dirichlet distribution."""
    config = context.run_config
    number = int(context.node_config["partition-id"])
    nodes = int(context.node_config["num-partitions"])
    images, labels = split(str(config["data"]), is_test=False)
    random = np.random.default_rng(int(config["seed"]))
    shares = random.dirichlet([float(config["dirichlet-alpha"])] * nodes, size=10)
    owners = (random.random((len(labels), 1)) > shares.cumsum(axis=1)[labels]).sum(axis=1)
    images = images[owners == number]
    labels = labels[owners == number]
    return images, 9 - labels if number < int(config["label-flippers"]) else labels


@client.train()
def train(message: Message, context: Context) -> Message:
    model = network(message.content["arrays"])
    images, labels = own_examples(context)
    rate = float(message.content["config"]["lr"])
    optimizer = torch.optim.SGD(model.parameters(), rate, momentum=0.9)
    for rows in torch.randperm(len(labels)).split(32):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images[rows]), labels[rows]).backward()
        optimizer.step()
    metrics = MetricRecord({"num-examples": len(labels)})
    content = RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": metrics})
    return Message(content, reply_to=message)


@client.evaluate()
def evaluate(message: Message, context: Context) -> Message:
    images, labels = own_examples(context)
    share = accuracy(message.content["arrays"], images, labels)
    metrics = MetricRecord({"accuracy": share, "num-examples": len(labels)})
    return Message(RecordDict({"metrics": metrics}), reply_to=message)


@server.main()
def main(grid: Grid, context: Context) -> None:
    config = context.run_config
    images, labels = split(str(config["data"]), is_test=True)
    strategy = RobustStrategy(
        fraction_evaluate=float(config["fraction-evaluate"]),
        predict=lambda arrays: logits(arrays, images[:100]).softmax(dim=1),
        labels=labels[:100],
    )
    torch.manual_seed(int(config["seed"]))
    result = strategy.start(
        grid,
        ArrayRecord(network().state_dict()),
        num_rounds=int(config["num-server-rounds"]),
        train_config=ConfigRecord({"lr": config["learning-rate"]}),
    )
    print(f"Test accuracy: {accuracy(result.arrays, images[100:], labels[100:]):.3f}")
    print(f"Evicted {len(strategy.evicted)} nodes: {strategy.evicted}")
