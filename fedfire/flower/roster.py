"""Who takes part in a round, and who vouches for a reply's sender."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from flwr.app import Message, RecordDict
from flwr.serverapp import Grid

from fedfire.core.errors import FedfireError
from fedfire.federation.state import wire_pb2 as wire
from fedfire.flower.grid import by_sender, exchange, instruction
from fedfire.flower.messages import (
    COUNT,
    PREPARE,
    NodeCount,
    Readiness,
    failure_in,
    read_metadata,
    read_reply,
)
from fedfire.rounds.admit import Rejection
from fedfire.rounds.messages import TrainReply, TrainRequest

log = logging.getLogger(__name__)


class UnattributableReplyError(Exception):
    """It counts as no reply, so that nobody is blamed for what another may have sent."""


@dataclass(frozen=True)
class AttributedReply:
    """``update`` is the reply with its signature, where there is one."""

    node: str
    content: TrainReply | Rejection
    update: wire.Update | None = None


class Roster(ABC):
    """``examples`` has the counts that members gave when they joined, if they did."""

    examples: Mapping[str, int] | None = None
    why_absent = "no answer in time"
    members_hold_model = False

    @property
    @abstractmethod
    def members(self) -> Collection[str]: ...

    @abstractmethod
    def connected(self, grid: Grid) -> Mapping[str, int]:
        """Flower's id of each node that can be asked now."""

    @abstractmethod
    def attribute(
        self, asked: str, phase: str, request: TrainRequest, reply: Message
    ) -> AttributedReply: ...

    def awaits_more(self, answered: Collection[str]) -> bool:
        """Whether to wait for nodes that are not connected, once all others have answered."""
        return False

    def should_ask_again(self, reply: Message) -> bool:
        return False


class SelfNamedRoster(Roster):
    """Nodes say who they are when they prepare, and Flower's routing vouches for them after that.

    ``known`` names have their seats; others take those of the ``seats`` that are left.
    """

    def __init__(
        self, known: Collection[str], seats: int, fingerprint: str, task: RecordDict | None = None
    ) -> None:
        self._names, self._seats, self._fingerprint = list(known), seats, fingerprint
        self._task = task or RecordDict()
        self._ids: dict[str, int] = {}
        self._examples = self.examples = dict[str, int]()
        self.why_absent = "not connected"

    @property
    def members(self) -> list[str]:
        return self._names

    def connected(self, grid: Grid) -> dict[str, int]:
        return self._ids

    def attribute(
        self, asked: str, phase: str, request: TrainRequest, reply: Message
    ) -> AttributedReply:
        if reply.has_error():  # It may have been restarted, and so must prepare again.
            self._ids.pop(asked, None)
        return AttributedReply(asked, read_reply(reply))

    def refresh(self, grid: Grid, timeout: float) -> None:
        """Forget nodes that left, and have newcomers prepare their features."""
        online = set(grid.get_node_ids())
        self._ids = {name: id for name, id in self._ids.items() if id in online}
        newcomers = sorted(online - set(self._ids.values()))
        sent = {str(id): instruction(grid, id, PREPARE, self._task) for id in newcomers}
        for id, replies in by_sender(sent, exchange(grid, list(sent.values()), timeout)).items():
            if (
                problem := self._seat(int(id), replies[0])
                if replies
                else "it did not prepare in time"
            ):
                log.warning("A node is left out: %s.", problem)
                self.why_absent = problem
            elif len(self._ids) == self._seats:
                self.why_absent = Roster.why_absent

    def _seat(self, id: int, reply: Message) -> str | None:
        if (ready := read_metadata(reply, Readiness)) is None:
            return failure_in(reply) or "its reply is malformed"
        is_new = ready.name not in self._names
        if ready.backbone != self._fingerprint:
            return f"{ready.name} has another backbone"
        if ready.name in self._ids or (is_new and len(self._names) >= self._seats):
            return f"the name {ready.name} is taken, or the run has all its nodes"
        self._names += [ready.name] * is_new
        self._ids[ready.name], self._examples[ready.name] = id, ready.examples
        return None


def count_simulated_nodes(grid: Grid, timeout: float) -> int | None:
    """How many nodes one of Flower's simulations has, or None if the nodes are real."""
    await_nodes(grid, 1, timeout)
    sent = instruction(grid, min(grid.get_node_ids()), COUNT, RecordDict())
    replies = exchange(grid, [sent], timeout)
    if not replies or not (count := read_metadata(replies[0], NodeCount)):
        cause = (replies and failure_in(replies[0])) or "no answer"
        raise FedfireError(f"A node cannot run fedfire ({cause}); install its dependencies there.")
    return count.nodes


def await_nodes(grid: Grid, count: int, timeout: float) -> None:
    if (connected := wait_for_nodes(grid, count, timeout)) < count:
        raise FedfireError(
            f"{connected} of {count} nodes connected in {timeout:.0f} s; start the SuperNodes, or "
            "give their number as nodes in the run config."
        )


def wait_for_nodes(grid: Grid, count: int, timeout: float) -> int:
    deadline = time.monotonic() + timeout
    while (connected := len(list(grid.get_node_ids()))) < count and time.monotonic() < deadline:
        time.sleep(0.1)
    return connected
