"""The ClientApp's handlers."""

from collections.abc import Callable, Sequence

from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from flwr.clientapp.typing import Mod

from fedfire.flower.messages import (
    Census,
    Readiness,
    TrainRequest,
    answer_content,
    report_content,
)
from fedfire.rounds.client import Client
from fedfire.rounds.messages import EvaluateReply


def create_client_app(
    open_client: Callable[[Context], Client], mods: Sequence[Mod] = ()
) -> ClientApp:
    """``open_site`` makes the site that a node's configuration describes."""
    app = ClientApp(mods=list(mods))

    @app.query("count")
    def count(message: Message, context: Context) -> Message:
        census = Census(nodes=int(context.node_config["num-partitions"]))
        return Message(answer_content(census), reply_to=message)

    @app.query("prepare")
    def prepare(message: Message, context: Context) -> Message:
        site = open_client(context)
        readiness = Readiness(
            name=site.name,
            examples=len(site.training),
            backbone=site.kit.fingerprint,
        )
        return Message(answer_content(readiness), reply_to=message)

    @app.train()
    def train(message: Message, context: Context) -> Message:
        order = TrainRequest.of(message)
        report = open_client(context).train(order.round, order.weights, order.credited)
        return Message(report_content(report), reply_to=message)

    @app.evaluate()
    def evaluate(message: Message, context: Context) -> Message:
        order = TrainRequest.of(message)
        verdict = EvaluateReply(
            validation=open_client(context).validate(order.round, order.weights)
        )
        return Message(answer_content(verdict), reply_to=message)

    return app
