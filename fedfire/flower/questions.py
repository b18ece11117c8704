"""A fixed server's questions to registered nodes, and their answers, signed over the question."""

import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Protocol

from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from flwr.clientapp.typing import ClientAppCallable
from flwr.serverapp import Grid, ServerApp

from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.signing import sha256
from fedfire.flower.client import create_client_app
from fedfire.flower.grid import instruction
from fedfire.flower.messages import TrainRequest, read_report
from fedfire.flower.signed import update_content, update_in
from fedfire.rounds.client import Client
from fedfire.rounds.messages import TrainReply

_POLL_SECONDS = 0.25
_APP_FAILURES = {1, 2}  # Flower's codes. After any other error, the node may come back.
_NOTHING = TrainReply(b"", b"")


class Respondent(Protocol):
    @property
    def site(self) -> Client: ...

    def sign(self, report: TrainReply, question: bytes) -> wire.Update: ...


@dataclass(frozen=True)
class Answer:
    """Nothing has been checked. Without an ``update``, ``failure`` says why."""

    question: bytes
    update: wire.Update | None
    failure: str


def create_answering_app(open_respondent: Callable[[Context], Respondent]) -> ClientApp:
    def signing(message: Message, context: Context, app: ClientAppCallable) -> Message:
        question, report = _digest(message), _report_in(app(message, context))
        update = open_respondent(context).sign(report, question)
        return Message(update_content(update), reply_to=message)

    return create_client_app(lambda context: open_respondent(context).site, [signing])


def create_asking_app(main: Callable[[Grid, Context], None]) -> ServerApp:
    app = ServerApp()
    app.main()(main)
    return app


def ask(
    grid: Grid,
    phase: str,
    instructions: Mapping[str, TrainRequest],
    is_enough: Callable[[Collection[str]], bool],
    timeout: float,
) -> dict[str, Answer]:
    """Asks each node, by its registered name, once it is connected; again if it was cut off.

    Returns when nobody is at work and those who answered are enough, or when the time is up.
    """
    deadline, sent = time.monotonic() + timeout, dict[str, Message]()
    answers: dict[str, Answer] = {}
    while True:
        for node in grid.get_nodes():
            if node.name in instructions.keys() - sent.keys() - answers.keys():
                content = instructions[node.name].content()
                sent[node.name] = instruction(grid, node.node_id, phase, content)
                grid.push_messages([sent[node.name]])
        for name, message in list(sent.items()):
            try:
                replies = grid.pull_messages([message.metadata.message_id])
            except ValueError:
                answers[name] = Answer(_digest(sent.pop(name)), None, "undecodable reply")
                continue
            for reply in replies:
                del sent[name]
                if not reply.has_error():
                    answers[name] = Answer(_digest(message), update_in(reply), "malformed reply")
                elif reply.error.code in _APP_FAILURES:
                    answers[name] = Answer(_digest(message), None, f"{reply.error.reason!r:.300}")
        if (not sent and is_enough(answers)) or time.monotonic() > deadline:
            return answers
        time.sleep(_POLL_SECONDS)


def _digest(message: Message) -> bytes:
    """It covers the task, the round and the model."""
    asked = _report_in(message)
    parts = (message.metadata.message_type.encode(), asked.statement, asked.payload)
    return sha256(b"".join(map(sha256, parts)))


def _report_in(message: Message) -> TrainReply:
    return report if isinstance(report := read_report(message), TrainReply) else _NOTHING
