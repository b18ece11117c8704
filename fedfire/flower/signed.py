"""The ClientApp of a site that trusts no coordinator, and how a coordinator collects from it."""

import logging
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from typing import Protocol

from flwr.app import ConfigRecord, Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.clientapp.typing import ClientAppCallable
from flwr.serverapp import Grid
from google.protobuf.message import DecodeError

from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.state import FederationState
from fedfire.errors import FedfireError
from fedfire.flower.client import create_client_app
from fedfire.flower.grid import LocalGrid, OwnGrid, exchange, instruction
from fedfire.flower.messages import TrainRequest, read_report
from fedfire.rounds.client import Client
from fedfire.rounds.messages import TrainReply

_ASK, _UPDATE = "ask", "update"

log = logging.getLogger(__name__)


class Signer(Protocol):
    @property
    def site(self) -> Client: ...

    @property
    def federation(self) -> FederationState: ...

    def sign(self, report: TrainReply) -> wire.Update: ...


def create_signing_app(open_signer: Callable[[Context], Signer]) -> ClientApp:
    """The usual app, but the model comes from the site's own ledger and the reply is signed."""

    def from_own_ledger(message: Message, context: Context, app: ClientAppCallable) -> Message:
        signer = open_signer(context)
        state, site = signer.federation.state, signer.site
        asked = (message.content[_ASK]["committed"], message.metadata.message_type)
        if asked != (signer.federation.height, signer.federation.phase(site.kit.settings)):
            raise FedfireError("This node is at another block.")
        credited = state.credited.get(site.name, 0)
        message.content = TrainRequest(state.round + 1, credited, state.weights).content()
        report = read_report(app(message, context))
        update = signer.sign(report if isinstance(report, TrainReply) else TrainReply(b"", b""))
        return Message(update_content(update), reply_to=message)

    return create_client_app(lambda context: open_signer(context).site, [from_own_ledger])


def own_update(signer: Signer, phase: str) -> wire.Update | None:
    grid = LocalGrid(create_signing_app(lambda _: signer), [{}], {})
    return next(iter(collect(grid, phase, signer.federation.height, timeout=0)), None)


def collect(grid: Grid, phase: str, committed: int, timeout: float) -> list[wire.Update]:
    """What comes in time. Only a signature says whose an update is, and that is not yet checked."""
    messages = [
        instruction(grid, id, phase, RecordDict({_ASK: ConfigRecord({"committed": committed})}))
        for id in grid.get_node_ids()
    ]
    return [update for reply in exchange(grid, messages, timeout) if (update := update_in(reply))]


class PeerGrid(OwnGrid):
    """Carries a coordinator's request to each peer as data, never as code."""

    def __init__(self, peers: Mapping[int, Callable[[wire.Ask], "Future[wire.Update]"]]) -> None:
        self._peers = peers
        self._calls: dict[str, tuple[Message, Future[wire.Update]]] = {}

    def get_node_ids(self) -> list[int]:
        return list(self._peers)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        calls = {}
        for message in messages:
            ask = wire.Ask(committed=int(str(message.content[_ASK]["committed"])))
            calls[message.metadata.message_id] = (
                message,
                self._peers[message.metadata.dst_node_id](ask),
            )
        self._calls |= calls
        return list(calls)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        done = [self._calls.pop(id) for id in message_ids if self._calls[id][1].done()]
        return [
            Message(Error(0, str(failure)), reply_to=message)
            if (failure := call.exception())
            else Message(update_content(call.result()), reply_to=message)
            for message, call in done
        ]


def update_content(update: wire.Update) -> RecordDict:
    return RecordDict({_UPDATE: ConfigRecord({"bytes": update.SerializeToString()})})


def update_in(reply: Message) -> wire.Update | None:
    if reply.has_error():
        log.warning("No update from a node: %.300r", reply.error.reason)
        return None
    content = reply.content.config_records.get(_UPDATE, ConfigRecord()).get("bytes")
    try:
        return wire.Update.FromString(content) if isinstance(content, bytes) else None
    except DecodeError:
        return None
