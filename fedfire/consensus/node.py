"""A whole peer without its sockets, threads and clock: the replica, heartbeats and catching up."""

import logging
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.block_store import BlockStore
from fedfire.consensus.block_sync import Download
from fedfire.consensus.handoff import Handoff
from fedfire.consensus.replica import Replica
from fedfire.consensus.signing import PrivateKey
from fedfire.consensus.state import FederationState
from fedfire.consensus.state_machine import Transition

HEARTBEAT_SECONDS, _SILENCE_SECONDS = 1, 5

log = logging.getLogger(__name__)


class Host(Protocol):
    """A process, or a simulation. Callbacks come back on the node's one thread."""

    def time(self) -> float:
        """The clock on the wall."""

    def monotonic(self) -> float: ...

    def later(self, seconds: float, then: Callable[[], None]) -> None: ...

    def tell(self, envelope: wire.Envelope) -> None:
        """To every member. A newer envelope may replace one that is not yet sent."""

    def propose(self, envelope: wire.Envelope) -> None:
        """The same for one with a block, which must not hold up the votes."""

    def coordinate(
        self, federation: FederationState, others: list[str], then: Callable[[Handoff | None], None]
    ) -> None: ...

    def fetch(self, peer: str, after: int, download: Download, then: Callable[[], None]) -> None:
        """Feeds the peer's history to the download, and calls ``then`` however that ends."""

    def committed(self, transition: Transition, *, live: bool) -> None: ...


@dataclass
class _Contact:
    heard_at: float
    committed: int = 0


class Node:
    def __init__(
        self,
        name: str,
        key: PrivateKey,
        store: BlockStore,
        host: Host,
        replica: type[Replica] = Replica,
    ) -> None:
        self.name, self._host = name, host
        self.time, self.later, self.tell, self.propose = (
            host.time,
            host.later,
            host.tell,
            host.propose,
        )
        self.replica = replica(name, key, store, self)
        self._contacts: dict[str, _Contact] = {}
        self._early: dict[tuple[str, bool], wire.Envelope] = {}
        self._is_fetching, self._last_beat_at = False, -1
        self._follow_members()

    @property
    def federation(self) -> FederationState:
        return self.replica.federation

    def start(self) -> None:
        self.replica.start()
        self._beat()

    def hear(self, sender: str, envelope: wire.Envelope) -> None:
        if sender in self._contacts:
            self._contacts[sender] = _Contact(self._host.monotonic(), envelope.committed)
        self.replica.hear(sender, envelope)
        if envelope.committed > self.federation.height:
            # The next block's proposal may overtake this one's last votes.
            has_block = any(proposal.block.header for proposal in envelope.proposals[:1])
            self._early[sender, has_block] = envelope

    def may_collect(self, caller: str, ask: wire.Ask) -> bool | None:
        """Whether the caller gets this node's update. None if that may yet change."""
        if self.federation.height < ask.committed:
            return None
        return self.federation.height == ask.committed and caller in self.federation.retained

    def coordinate(
        self, federation: FederationState, then: Callable[[Handoff | None], None]
    ) -> None:
        """Those that have fallen silent are not waited for, unless they are needed."""
        others = [name for name in federation.retained if name != self.name]
        heard = [name for name in others if not self._is_silent(name)]
        is_enough = len(heard) + 1 >= federation.least_updates
        self._host.coordinate(federation, heard if is_enough else others, then)

    def committed(self, transition: Transition, *, live: bool) -> None:
        self._follow_members()
        self._host.committed(transition, live=live)
        while self._early:
            (sender, _), envelope = self._early.popitem()
            self.later(0, partial(self._hear_again, sender, envelope))

    def _follow_members(self) -> None:
        others = [name for name in self.federation.validators.members if name != self.name]
        self._contacts = {
            n: self._contacts.get(n, _Contact(self._host.monotonic())) for n in others
        }

    def _is_silent(self, name: str) -> bool:
        contact = self._contacts.get(name)
        return contact is not None and self._host.monotonic() - contact.heard_at > _SILENCE_SECONDS

    def _hear_again(self, sender: str, envelope: wire.Envelope) -> None:
        if envelope.committed == self.federation.height:
            self.replica.hear(sender, envelope)

    def _beat(self) -> None:
        replica, height = self.replica, self.federation.height
        replica.wake()
        self.tell(replica.envelope())
        consensus = replica.height_state.consensus
        attempt = consensus.hard_state.attempt
        # Only in the first turns: on a link too thin for heartbeats, later ones get their time.
        if 0 <= attempt < len(self.federation.retained) and self._is_silent(
            consensus.proposer(attempt)
        ):
            replica.give_up_on_coordinator()
        ahead = [name for name, contact in self._contacts.items() if contact.committed > height]
        if height == self._last_beat_at and ahead and not self._is_fetching:
            self._is_fetching = True
            self._host.fetch(random.choice(ahead), height, Download(replica), self._fetched)
        self._last_beat_at = height
        self.later(HEARTBEAT_SECONDS, self._beat)

    def _fetched(self) -> None:
        self._is_fetching = False
