"""Grids of our own, and sending through any grid."""

import logging
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence

from flwr.app import DEFAULT_TTL, Context, Error, Message, Metadata, RecordDict, UserConfigValue
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid
from flwr.supercore.run import Run

_POLL_SECONDS = 0.05  # Flower's own loop sleeps for three seconds.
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
    """The replies that come in time. One that Flower cannot decode costs only itself."""
    waiting = set(grid.push_messages(messages)) if messages else set()
    deadline = time.monotonic() + timeout
    replies: list[Message] = []
    while True:
        for id in sorted(waiting):
            try:
                if pulled := list(grid.pull_messages([id])):
                    replies += pulled
                    waiting.remove(id)
            except ValueError as error:
                log.warning("A reply cannot be decoded: %.200r", error)
                waiting.remove(id)
        if not waiting or time.monotonic() >= deadline:
            return replies
        time.sleep(_POLL_SECONDS)


def by_sender(sent: Mapping[str, Message], replies: Iterable[Message]) -> dict[str, list[Message]]:
    """Each name's replies. The id of the instruction counts, since a node can write any source."""
    names = {m.metadata.message_id or m.metadata.dst_node_id: name for name, m in sent.items()}
    grouped: dict[str, list[Message]] = {name: [] for name in sent}
    for reply in replies:
        metadata = reply.metadata
        if name := names.get(metadata.reply_to_message_id) or names.get(metadata.src_node_id):
            grouped[name].append(reply)
    return grouped
