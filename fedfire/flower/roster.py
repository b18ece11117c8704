"""Who takes part in a round, and who vouches for a reply's sender."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from flwr.app import Message, RecordDict
from flwr.serverapp import Grid

from fedfire.core.errors import FedfireError
from fedfire.flower.grid import by_sender, exchange, instruction
from fedfire.flower.messages import (
    COUNT,
    PREPARE,
    NodeCount,
    Readiness,
    SignedReply,
    failure_in,
    read_metadata,
    read_reply,
)
from fedfire.rounds.admit import Rejection
from fedfire.rounds.messages import TrainReply, TrainRequest

log = logging.getLogger(__name__)


class UnattributableReplyError(Exception):
    """A reply whose sender is unproven. It counts as none, so that nobody is wrongly blamed."""


@dataclass(frozen=True)
class AttributedReply:
    """A reply whose sender is known. ``signed`` is the proof, where replies are signed."""

    node: str
    content: TrainReply | Rejection
    signed: SignedReply | None = None


class Roster(ABC):
    """The members of a round, and the way to tell whose a reply is.

    ``examples`` has the counts that members gave when they joined, if they did.
    """

    examples: Mapping[str, int] | None = None
    why_absent = "no answer in time"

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

    def held_tensors(self) -> Collection[str]:
        """The names of those that the members have already, and so are not sent."""
        return ()

    def awaits_more(self, answered: Collection[str]) -> bool:
        """Whether to wait for nodes that are not connected, once all others have answered."""
        return False

    def should_ask_again(self, reply: Message) -> bool:
        return False


class SelfNamedRoster(Roster):
    """A roster of nodes that give their names as they prepare. Flower's routing vouches after that.

    ``known`` names are members already. Others become members until there are ``size``.
    """

    def __init__(
        self, known: Collection[str], size: int, fingerprint: str, task: RecordDict | None = None
    ) -> None:
        self._names = list(known)
        self._size = size
        self._fingerprint = fingerprint
        self._task = task or RecordDict()
        self._node_ids: dict[str, int] = {}
        self.examples: dict[str, int] = {}
        self.why_absent = "not connected"

    @property
    def members(self) -> list[str]:
        return self._names

    def connected(self, grid: Grid) -> dict[str, int]:
        return self._node_ids

    def attribute(
        self, asked: str, phase: str, request: TrainRequest, reply: Message
    ) -> AttributedReply:
        if reply.has_error():  # It may have been restarted, and so must prepare again.
            self._node_ids.pop(asked, None)
        return AttributedReply(asked, read_reply(reply))

    def refresh(self, grid: Grid, timeout: float) -> None:
        """Forget nodes that left, and have newcomers prepare their features."""
        online = set(grid.get_node_ids())
        self._node_ids = {
            name: node_id for name, node_id in self._node_ids.items() if node_id in online
        }

        newcomers = sorted(online - set(self._node_ids.values()))
        sent = {
            str(node_id): instruction(grid, node_id, PREPARE, self._task) for node_id in newcomers
        }
        answers = by_sender(sent, exchange(grid, list(sent.values()), timeout))

        for node_id, replies in answers.items():
            problem = self._admit(int(node_id), replies)
            if problem:
                log.warning("A node is left out: %s.", problem)
                self.why_absent = problem
            elif len(self._node_ids) == self._size:
                self.why_absent = Roster.why_absent

    def _admit(self, node_id: int, replies: list[Message]) -> str | None:
        """Make a newcomer a member, or say why not."""
        if not replies:
            return "it did not prepare in time"
        ready = read_metadata(replies[0], Readiness)
        if ready is None:
            return failure_in(replies[0]) or "its reply is malformed"
        if ready.backbone != self._fingerprint:
            return f"{ready.name} has another backbone"
        is_new = ready.name not in self._names
        if ready.name in self._node_ids or (is_new and len(self._names) >= self._size):
            return f"the name {ready.name} is taken, or the run has all its nodes"

        if is_new:
            self._names.append(ready.name)
        self._node_ids[ready.name] = node_id
        self.examples[ready.name] = ready.examples
        return None


def count_simulated_nodes(grid: Grid, timeout: float) -> int | None:
    """How many nodes one of Flower's simulations has, or None if the nodes are real."""
    require_nodes(grid, 1, timeout)
    question = instruction(grid, min(grid.get_node_ids()), COUNT, RecordDict())
    cause = "no answer"
    for reply in exchange(grid, [question], timeout):
        count = read_metadata(reply, NodeCount)
        if count:
            return count.nodes
        cause = failure_in(reply) or cause
    raise FedfireError(f"A node cannot run fedfire ({cause}); install its dependencies there.")


def require_nodes(grid: Grid, count: int, timeout: float) -> None:
    connected = wait_for_nodes(grid, count, timeout)
    if connected < count:
        raise FedfireError(
            f"{connected} of {count} nodes connected in {timeout:.0f} s; start the SuperNodes, or "
            "give their number as nodes in the run config."
        )


def wait_for_nodes(grid: Grid, count: int, timeout: float) -> int:
    """How many are connected once there are ``count``, or the time is up."""
    deadline = time.monotonic() + timeout
    while True:
        connected = len(list(grid.get_node_ids()))
        if connected >= count or time.monotonic() >= deadline:
            return connected
        time.sleep(0.1)
