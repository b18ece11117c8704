"""Decides from whom a node fetches the blocks and files that it lacks."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Protocol

from fedfire.federation.rotation.consensus.block_sync import Download
from fedfire.federation.rotation.consensus.replica import Replica
from fedfire.federation.state.charter import Configuration
from fedfire.federation.state.contacts import Contacts

_FIRST_WAIT_SECONDS = 5


class Transfers(Protocol):
    """The downloads that a node can ask of its host. Each calls ``then`` however it ends."""

    def monotonic(self) -> float: ...

    def fetch(
        self, peer: str, address: str, after: int, download: Download, then: Callable[[], None]
    ) -> None: ...

    def fetch_files(
        self, peer: str, address: str, configuration: Configuration, then: Callable[[], None]
    ) -> None: ...


class CatchUp:
    """A schedule of downloads for a node that has fallen behind.

    Peers take turns. One that stalls is not waited for: another joins in, ever more slowly.
    """

    def __init__(self, replica: Replica, contacts: Contacts, transfers: Transfers) -> None:
        self._replica = replica
        self._contacts = contacts
        self._transfers = transfers
        self._started_at: dict[str, float] = {}
        self._tries: Counter[str] = Counter()
        self._last_tried: dict[str, float] = {}
        self._height = -1

    def tick(self) -> None:
        now = self._transfers.monotonic()
        height = self._replica.federation.height
        has_advanced = height != self._height
        self._height = height
        wait = _FIRST_WAIT_SECONDS * 2 ** (len(self._started_at) - 1)
        if has_advanced or any(now - started < wait for started in self._started_at.values()):
            return

        lacking = self._lacking_configuration()
        sources = self._contacts.ahead_of(height)
        if lacking:
            sources = self._contacts.members | sources
        idle = [name for name in sources if name not in self._started_at]
        if not idle:
            return

        name = min(idle, key=lambda name: self._last_tried.get(name, -1))
        self._started_at[name] = now
        self._last_tried[name] = now
        self._tries[name] += 1
        contact = sources[name]
        address = contact.address
        # It may have moved in a block that this node lacks.
        if self._tries[name] % 2 == 0 and contact.advertised:
            address = contact.advertised

        done = partial(self._done, name)
        if lacking:
            self._transfers.fetch_files(name, address, lacking, done)
        else:
            self._transfers.fetch(name, address, height, Download(self._replica), done)

    def _lacking_configuration(self) -> Configuration | None:
        for configuration in self._replica.needed_configurations:
            if self._replica.state_machine.files.missing(configuration):
                return configuration
        return None

    def _done(self, name: str) -> None:
        del self._started_at[name]
