"""Decides from whom a node fetches the blocks and files that it lacks."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Protocol

from fedfire.federation.rotation.consensus.block_sync import Download
from fedfire.federation.rotation.consensus.replica import Replica
from fedfire.federation.state.charter import Configuration
from fedfire.federation.state.contacts import Contacts

_FIRST_PATIENCE = 5


class Transfers(Protocol):
    """Each calls ``then`` however it ends."""

    def monotonic(self) -> float: ...

    def fetch(
        self, peer: str, address: str, after: int, download: Download, then: Callable[[], None]
    ) -> None: ...

    def fetch_files(
        self, peer: str, address: str, configuration: Configuration, then: Callable[[], None]
    ) -> None: ...


class CatchUp:
    """Peers take turns. One that stalls is not waited for: another joins in, ever more slowly."""

    def __init__(self, replica: Replica, contacts: Contacts, transfers: Transfers) -> None:
        self._replica, self._contacts, self._transfers = replica, contacts, transfers
        self._running: dict[str, float] = {}
        self._tries: Counter[str] = Counter()
        self._last_tried: dict[str, float] = {}
        self._height = -1

    def tick(self) -> None:
        replica, now = self._replica, self._transfers.monotonic()
        height, last_height = replica.federation.height, self._height
        self._height = height
        patience = _FIRST_PATIENCE * 2 ** (len(self._running) - 1)
        if height != last_height or any(now - at < patience for at in self._running.values()):
            return
        lacking = next(
            filter(replica.state_machine.files.missing, replica.needed_configurations), None
        )
        sources = self._contacts.ahead_of(height)
        if lacking:
            sources = self._contacts.members | sources
        if not (idle := [name for name in sources if name not in self._running]):
            return
        name = min(idle, key=lambda name: self._last_tried.get(name, -1))
        self._running[name] = self._last_tried[name] = now
        self._tries[name] += 1
        contact, done = sources[name], partial(self._done, name)
        # It may have moved in a block that this node lacks.
        address = (
            contact.address if self._tries[name] % 2 else contact.advertised or contact.address
        )
        if lacking:
            self._transfers.fetch_files(name, address, lacking, done)
        else:
            self._transfers.fetch(name, address, height, Download(replica), done)

    def _done(self, name: str) -> None:
        del self._running[name]
