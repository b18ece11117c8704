"""Grids of our own, and sending through any grid."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

from flwr.app import DEFAULT_TTL, Context, Error, Message, Metadata, RecordDict, UserConfigValue
from flwr.clientapp import ClientApp
from flwr.common.constant import SUPERLINK_NODE_ID, ErrorCode
from flwr.serverapp import Grid
from flwr.supercore.run import Run

from fedfire.flower.messages import SignedReply, signed_content

_POLL_SECONDS = 0.1  # Flower's own loop sleeps for three seconds.
_FIRST_NODE_ID = 100  # Flower keeps 1 for the SuperLink.

Signed = TypeVar("Signed", bound=SignedReply)

log = logging.getLogger(__name__)


class StandaloneGrid(Grid):
    """A grid outside Flower's runtime, where the documented way to make a message raises."""

    def set_run(self, run: Run) -> None:
        raise NotImplementedError("This grid belongs to no SuperLink's run.")

    @property
    def run(self) -> Run:
        return Run.create_empty(0)

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        metadata = Metadata(
            run_id=0,
            message_id=uuid.uuid4().hex,
            src_node_id=SUPERLINK_NODE_ID,
            dst_node_id=dst_node_id,
            reply_to_message_id="",
            group_id=group_id,
            created_at=time.time(),
            ttl=ttl or DEFAULT_TTL,
            message_type=message_type,
        )
        return Message(content=content, metadata=metadata)  # type: ignore[call-overload,no-any-return]

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        return exchange(self, list(messages), DEFAULT_TTL if timeout is None else timeout)


class LocalGrid(StandaloneGrid):
    """A grid that calls a ClientApp in this process, once for each message, in order.

    An error among ``fatal`` is this process's own, so it is raised and held against no node.
    """

    def __init__(
        self,
        app: ClientApp,
        node_configs: Sequence[Mapping[str, UserConfigValue]],
        run_config: Mapping[str, UserConfigValue],
        fatal: tuple[type[Exception], ...] = (),
    ) -> None:
        self._app = app
        self._fatal = fatal
        self._contexts = {
            node_id: Context(0, node_id, dict(node_config), RecordDict(), dict(run_config))
            for node_id, node_config in enumerate(node_configs, start=_FIRST_NODE_ID)
        }
        self._replies: dict[str, Message] = {}

    def get_node_ids(self) -> list[int]:
        return list(self._contexts)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        replies = {}
        for message in messages:
            context = self._contexts[message.metadata.dst_node_id]
            replies[message.metadata.message_id] = answer(self._app, message, context, self._fatal)
        self._replies |= replies
        return list(replies)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        return [
            self._replies.pop(message_id)
            for message_id in message_ids
            if message_id in self._replies
        ]


class PeerGrid(StandaloneGrid, Generic[Signed]):
    """A grid that asks each peer for its update by a call. Peers have the code and the model.

    ``news`` is set whenever a call ends.
    """

    def __init__(self, peers: Mapping[str, Callable[[], "Future[Signed]"]]) -> None:
        self.node_ids = {name: node_id for node_id, name in enumerate(peers, start=_FIRST_NODE_ID)}
        self.news = threading.Event()
        self._peers = {self.node_ids[name]: ask for name, ask in peers.items()}
        self._calls: dict[str, tuple[Message, Future[Signed]]] = {}

    def get_node_ids(self) -> list[int]:
        return list(self._peers)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        message_ids = []
        for message in messages:
            call = self._peers[message.metadata.dst_node_id]()
            call.add_done_callback(lambda _: self.news.set())
            self._calls[message.metadata.message_id] = (message, call)
            message_ids.append(message.metadata.message_id)
        return message_ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        replies = []
        for message_id in message_ids:
            message, call = self._calls[message_id]
            if not call.done():
                continue
            del self._calls[message_id]
            failure = call.exception()
            if failure:
                replies.append(error_reply(message, str(failure)))
            else:
                replies.append(Message(signed_content(call.result()), reply_to=message))
        return replies


class Inbox:
    """The replies to sent messages, as they come. One that cannot be decoded costs only itself."""

    def __init__(self, grid: Grid) -> None:
        self.pending: set[str] = set()
        self._grid = grid
        self._news = grid.news if isinstance(grid, PeerGrid) else threading.Event()

    def send(self, messages: Sequence[Message]) -> None:
        if messages:
            self.pending.update(self._grid.push_messages(messages))

    def pull(self) -> list[Message]:
        self._news.clear()
        replies: list[Message] = []
        for message_id in sorted(self.pending):
            try:
                pulled = list(self._grid.pull_messages([message_id]))
            except ValueError as error:
                log.warning("A reply cannot be decoded: %.200r", error)
                self.pending.remove(message_id)
                continue
            if pulled:
                replies += pulled
                self.pending.remove(message_id)
        return replies

    def pause(self) -> None:
        self._news.wait(_POLL_SECONDS)


def answer(
    app: ClientApp, message: Message, context: Context, fatal: tuple[type[Exception], ...] = ()
) -> Message:
    """The app's reply, or an error reply as a SuperNode would send."""
    try:
        return app(message, context)
    except fatal:
        raise
    except Exception as error:  # noqa: BLE001
        return error_reply(message, str(error) or repr(error))


def error_reply(message: Message, reason: str) -> Message:
    return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, reason), reply_to=message)


def instruction(
    grid: Grid, node_id: int, kind: str, content: RecordDict, group: str = ""
) -> Message:
    if isinstance(grid, StandaloneGrid):
        return grid.create_message(content, kind, node_id, group)
    return Message(content, node_id, kind, group_id=group)


def exchange(grid: Grid, messages: Sequence[Message], timeout: float) -> list[Message]:
    """The replies that come in time."""
    deadline = time.monotonic() + timeout
    inbox = Inbox(grid)
    inbox.send(messages)
    replies = inbox.pull()
    while inbox.pending and time.monotonic() < deadline:
        inbox.pause()
        replies += inbox.pull()
    return replies


def by_sender(sent: Mapping[str, Message], replies: Iterable[Message]) -> dict[str, list[Message]]:
    """Each name's replies. The id of the instruction counts, since a node can write any source."""
    names = {
        message.metadata.message_id or message.metadata.dst_node_id: name
        for name, message in sent.items()
    }
    grouped: dict[str, list[Message]] = {name: [] for name in sent}
    for reply in replies:
        metadata = reply.metadata
        name = names.get(metadata.reply_to_message_id) or names.get(metadata.src_node_id)
        if name:
            grouped[name].append(reply)
    return grouped
