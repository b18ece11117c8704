"""The ClientApp's handlers."""

from collections.abc import Callable, Sequence

from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from flwr.clientapp.typing import Mod

from fedfire.flower.messages import (
    Census,
    Instruction,
    Readiness,
    answer_content,
    report_content,
)
from fedfire.rounds.client import Site
from fedfire.rounds.messages import Verdict


def create_client_app(open_site: Callable[[Context], Site], mods: Sequence[Mod] = ()) -> ClientApp:
    """``open_site`` makes the site that a node's configuration describes."""
    app = ClientApp(mods=list(mods))

    @app.query("count")
    def count(message: Message, context: Context) -> Message:
        census = Census(nodes=int(context.node_config["num-partitions"]))
        return Message(answer_content(census), reply_to=message)

    @app.query("prepare")
    def prepare(message: Message, context: Context) -> Message:
        site = open_site(context)
        readiness = Readiness(
            name=site.name,
            examples=len(site.training),
            backbone=site.kit.fingerprint,
        )
        return Message(answer_content(readiness), reply_to=message)

    @app.train()
    def train(message: Message, context: Context) -> Message:
        order = Instruction.of(message)
        report = open_site(context).train(order.round, order.weights, order.credited)
        return Message(report_content(report), reply_to=message)

    @app.evaluate()
    def evaluate(message: Message, context: Context) -> Message:
        order = Instruction.of(message)
        verdict = Verdict(validation=open_site(context).validate(order.round, order.weights))
        return Message(answer_content(verdict), reply_to=message)

    return app
