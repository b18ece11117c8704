"""Grids of our own, and sending through any grid."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future

from flwr.app import DEFAULT_TTL, Context, Error, Message, Metadata, RecordDict, UserConfigValue
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid
from flwr.supercore.run import Run

from fedfire.federation.state import wire_pb2 as wire
from fedfire.flower.messages import signed_content

_POLL_SECONDS = 0.1  # Flower's own loop sleeps for three seconds.
_FIRST_NODE_ID = 100  # Flower keeps 1 for the SuperLink.
_CLIENT_APP_RAISED = 2  # Flower's error code.

log = logging.getLogger(__name__)


class OwnGrid(Grid):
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
            src_node_id=1,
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


class LocalGrid(OwnGrid):
    """Calls a ClientApp in this process, once for each message, in order.

    An error among ``fatal`` is this process's own, so it is raised and held against no node.
    """

    def __init__(
        self,
        app: ClientApp,
        node_configs: Sequence[Mapping[str, UserConfigValue]],
        run_config: Mapping[str, UserConfigValue],
        fatal: tuple[type[Exception], ...] = (),
    ) -> None:
        self._app, self._fatal = app, fatal
        self._contexts = {
            id: Context(0, id, dict(node_config), RecordDict(), dict(run_config))
            for id, node_config in enumerate(node_configs, start=_FIRST_NODE_ID)
        }
        self._replies: dict[str, Message] = {}

    def get_node_ids(self) -> list[int]:
        return list(self._contexts)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        replies = {
            m.metadata.message_id: answer(
                self._app, m, self._contexts[m.metadata.dst_node_id], self._fatal
            )
            for m in messages
        }
        self._replies |= replies
        return list(replies)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        return [self._replies.pop(id) for id in message_ids if id in self._replies]


class PeerGrid(OwnGrid):
    """Asks each peer for its update by name. It has the code and the model already."""

    def __init__(self, peers: Mapping[str, Callable[[], "Future[wire.Update]"]]) -> None:
        self.node_ids = {name: id for id, name in enumerate(peers, start=_FIRST_NODE_ID)}
        self._peers = {self.node_ids[name]: call for name, call in peers.items()}
        self._calls: dict[str, tuple[Message, Future[wire.Update]]] = {}
        self.news = threading.Event()

    def get_node_ids(self) -> list[int]:
        return list(self._peers)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        calls = {
            m.metadata.message_id: (m, self._peers[m.metadata.dst_node_id]()) for m in messages
        }
        for _, call in calls.values():
            call.add_done_callback(lambda _: self.news.set())
        self._calls |= calls
        return list(calls)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        done = [self._calls.pop(id) for id in message_ids if self._calls[id][1].done()]
        return [
            Message(Error(_CLIENT_APP_RAISED, str(failure)), reply_to=message)
            if (failure := call.exception())
            else Message(signed_content(call.result()), reply_to=message)
            for message, call in done
        ]


class Inbox:
    """Replies as they come. One that Flower cannot decode costs only itself."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self.pending = grid, set[str]()
        self._news = grid.news if isinstance(grid, PeerGrid) else threading.Event()

    def send(self, messages: Sequence[Message]) -> None:
        if messages:
            self.pending.update(self._grid.push_messages(messages))

    def pull(self) -> list[Message]:
        self._news.clear()
        replies: list[Message] = []
        for id in sorted(self.pending):
            try:
                if pulled := list(self._grid.pull_messages([id])):
                    replies += pulled
                    self.pending.remove(id)
            except ValueError as error:
                log.warning("A reply cannot be decoded: %.200r", error)
                self.pending.remove(id)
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
        return Message(Error(_CLIENT_APP_RAISED, str(error) or repr(error)), reply_to=message)


def instruction(
    grid: Grid, node_id: int, kind: str, content: RecordDict, group: str = ""
) -> Message:
    if isinstance(grid, OwnGrid):
        return grid.create_message(content, kind, node_id, group)
    return Message(content, node_id, kind, group_id=group)


def exchange(grid: Grid, messages: Sequence[Message], timeout: float) -> list[Message]:
    """The replies that come in time."""
    inbox, deadline = Inbox(grid), time.monotonic() + timeout
    inbox.send(messages)
    replies = inbox.pull()
    while inbox.pending and time.monotonic() < deadline:
        inbox.pause()
        replies += inbox.pull()
    return replies


def by_sender(sent: Mapping[str, Message], replies: Iterable[Message]) -> dict[str, list[Message]]:
    """Each name's replies. The id of the instruction counts, since a node can write any source."""
    names = {m.metadata.message_id or m.metadata.dst_node_id: name for name, m in sent.items()}
    grouped: dict[str, list[Message]] = {name: [] for name in sent}
    for reply in replies:
        metadata = reply.metadata
        if name := names.get(metadata.reply_to_message_id) or names.get(metadata.src_node_id):
            grouped[name].append(reply)
    return grouped
