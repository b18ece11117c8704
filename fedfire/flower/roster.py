"""Which of a grid's random node ids is which named site."""

import logging
import time
from collections.abc import Collection

from flwr.app import RecordDict
from flwr.serverapp import Grid

from fedfire.errors import FedfireError
from fedfire.flower.grid import by_sender, exchange, instruction
from fedfire.flower.messages import COUNT, PREPARE, Census, Readiness, read_answer

log = logging.getLogger(__name__)


class Roster:
    """``ids`` has the nodes that are connected and ready, ``examples`` all that ever were."""

    def __init__(self, names: Collection[str], backbone: str, timeout: float) -> None:
        self.names, self._backbone, self._timeout = names, backbone, timeout
        self.ids: dict[str, int] = {}
        self.examples: dict[str, int] = {}
        self.last_failure = "none connected"

    def refresh(self, grid: Grid) -> None:
        """Forget nodes that left, and have newcomers prepare their features."""
        connected = set(grid.get_node_ids())
        self.ids = {name: id for name, id in self.ids.items() if id in connected}
        newcomers = sorted(connected - set(self.ids.values()))
        sent = {str(id): instruction(grid, id, PREPARE, RecordDict()) for id in newcomers}
        replies = by_sender(sent, exchange(grid, list(sent.values()), self._timeout))
        for id, reply in ((int(sender), own[0]) for sender, own in replies.items() if own):
            if (ready := read_answer(reply, Readiness)) is None:
                self.last_failure = reply.error.reason or "" if reply.has_error() else "bad reply"
            elif ready.backbone != self._backbone:
                self._refuse(f"{ready.name} has another backbone")
            elif ready.name not in self.names or ready.name in self.ids:
                self._refuse(f"the name {ready.name} is unknown or taken")
            else:
                self.ids[ready.name], self.examples[ready.name] = id, ready.examples

    def _refuse(self, reason: str) -> None:
        log.warning("A node is refused: %s.", reason)
        self.last_failure = reason


def await_simulated_nodes(grid: Grid, timeout: float) -> int:
    """Wait until every node of one of Flower's simulations has connected, and count them."""
    deadline, expected = time.monotonic() + timeout, None
    while time.monotonic() < deadline:
        connected = list(grid.get_node_ids())
        if expected and len(connected) >= expected:
            return expected
        if connected and not expected:
            replies = exchange(
                grid, [instruction(grid, connected[0], COUNT, RecordDict())], timeout
            )
            if not (census := replies and read_answer(replies[0], Census)):
                break
            expected = census.nodes
        else:
            time.sleep(0.1)
    raise FedfireError(
        "The nodes did not all answer; each needs partition-id and num-partitions in its "
        "node config, as Flower's simulations give."
    )
