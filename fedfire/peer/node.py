"""The node: one thread decides, and others talk, train and fetch."""

import logging
import random
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import grpc
from google.protobuf.message import DecodeError

from fedfire.attacks.plan import AttackPlan
from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.block_store import Store
from fedfire.consensus.block_sync import largest_snapshot, serve_history, take_history
from fedfire.consensus.charter import RULES_VERSION
from fedfire.consensus.replica import Replica
from fedfire.consensus.state import Ledger
from fedfire.consensus.state_machine import Outcome
from fedfire.consensus.state_sync import BrokenChainError
from fedfire.determinism import one_thread
from fedfire.errors import FedfireError
from fedfire.federation.bundle import Bundle
from fedfire.federation.site import Contributor
from fedfire.federation.status import Presence, Status, facts_of
from fedfire.peer.autostart import open_when_ready
from fedfire.peer.connections import Network
from fedfire.peer.event_loop import Loop
from fedfire.peer.links import PeerLink, SuperLinkLink
from fedfire.peer.server import Gate
from fedfire.storage import exclusively, remove_partial_files

_HEARTBEAT_SECONDS = 1
_NEWCOMERS = 8  # So many can join before the nodes need a restart, to accept larger blocks.
_FETCH_SECONDS = 600

log = logging.getLogger(__name__)


def run_node(
    bundle: Bundle,
    data: Path,
    listen: str | None,
    routes: Mapping[str, str],
    attack: str | None,
    replica: type[Replica] = Replica,
) -> None:
    AttackPlan.parse(attack)
    taken = f"Another node is running on {bundle.path}; stop it first."
    try:
        with exclusively(bundle.state_folder, taken), suppress(KeyboardInterrupt):
            remove_partial_files(bundle.state_folder)
            Node(bundle, data, routes, attack, replica).run(listen)
    except BrokenChainError as error:
        raise FedfireError(
            f"{error} Delete {bundle.state_folder}, and the node will fetch it from its peers."
        ) from None


class Node:
    def __init__(
        self,
        bundle: Bundle,
        data: Path,
        routes: Mapping[str, str],
        attack: str | None,
        replica: type[Replica],
    ) -> None:
        self._bundle, self._rules, self._loop = bundle, bundle.rules, Loop()
        self._store = Store(bundle.state_folder, bundle.rules)
        self._replica = replica(bundle, self._store, self)
        self._contributor = Contributor(bundle, data, attack)
        ledger = self._replica.ledger
        largest = self._rules.largest_body(ledger, _NEWCOMERS)
        self._network = Network(bundle, routes, largest)
        self._gate = Gate(bundle, self, largest, len(ledger.electorate.members) + _NEWCOMERS)
        link = SuperLinkLink if bundle.charter.link == "superlink" else PeerLink
        self._link = link(bundle, self._network, self._contributor)
        self._early: dict[tuple[str, bool], wire.Envelope] = {}
        self._fetching = threading.Lock()
        self._stood_ready_for, self._last_beat_at = -1, -1
        self._mismatch, self._routes = bundle.rules_mismatch, routes

    def run(self, listen: str | None = None) -> None:
        """Until an interrupt, or a fault of this node's own."""
        ledger = self._replica.ledger
        address = listen or self._bundle.listening_address(ledger.electorate)
        self._link.host = address.rpartition(":")[0]
        with one_thread():
            self._gate.open(address)
            log.info("%s listens on %s, at block %d.", self._bundle.name, address, ledger.height)
            try:
                if self._mismatch:
                    log.warning("Abstaining: %s.", self._mismatch)
                else:
                    self._network.follow(ledger.electorate)
                    self._loop.beside(partial(self._settle_in, ledger))
                    self._loop.beside(partial(open_when_ready, self._bundle, self._routes, self))
                    self._loop.later(0, self._replica.start)
                    self._loop.later(0, self._beat)
                self._loop.run()
            finally:
                self._gate.close()
                self._network.close()
                self._link.close()

    # What the replica needs.

    def tell(self, envelope: wire.Envelope) -> None:
        self._network.tell(envelope)

    def propose(self, envelope: wire.Envelope) -> None:
        self._network.propose(envelope)

    def later(self, seconds: float, then: Callable[[], None]) -> None:
        self._loop.later(seconds, then)

    def collect(self, ledger: Ledger, then: Callable[[list[wire.Update]], None]) -> None:
        def gather() -> None:
            updates = self._link.collect(ledger, self._stood_ready_for == ledger.height)
            self._loop.later(0, partial(then, updates))

        self._loop.beside(gather)

    def committed(self, outcome: Outcome, *, live: bool) -> None:
        ledger = outcome.ledger
        if live and self._contributor.is_ready:
            self._stood_ready_for = ledger.height
        self._network.follow(ledger.electorate)
        if outcome.record:
            self._bundle.campaign_folder(ledger.affairs.campaign).append(outcome.record)
            log.info("%s", outcome.record.describe())
        else:
            self._loop.beside(partial(self._settle_in, ledger))
        while self._early:
            (sender, _), envelope = self._early.popitem()
            self._loop.later(0, partial(self._hear_again, sender, envelope))

    # What the gate needs.

    def member_key(self, name: str) -> str | None:
        return self._replica.ledger.electorate.key(name)

    def gossip(self, caller: str, envelope: wire.Envelope) -> None:
        if self._mismatch or envelope.rules != RULES_VERSION:
            raise FedfireError("The two nodes have different rules versions.")
        self._network.heard(caller, envelope.committed)
        self._loop.call(partial(self._hear, caller, envelope))

    def answer(self, caller: str, ask: wire.Ask, is_waiting: Callable[[], bool]) -> wire.Update:
        deadline = time.monotonic() + self._bundle.charter.settings.timeout
        while (ledger := self._replica.ledger).height < ask.committed:
            if not is_waiting() or time.monotonic() > deadline:
                break
            time.sleep(0.005)
        if self._mismatch or ledger.height != ask.committed or caller not in ledger.retained:
            raise FedfireError(
                self._mismatch or "This node is at another block, or you are evicted."
            )
        return self._link.answer(
            caller, ask, ledger, self._stood_ready_for == ledger.height, is_waiting
        )

    def history(self, after: int) -> Iterator[wire.Piece]:
        try:
            yield from serve_history(self._store, after)
        except FileNotFoundError:
            raise FedfireError("That part of the history has just been pruned.") from None

    def submit(self, order: wire.Order) -> None:
        if self._mismatch or not self._loop.call(partial(self._replica.submit, order)):
            raise FedfireError("The order is not the admin's, or is out of turn.")

    def status_json(self) -> str:
        return self._loop.call(self._status).model_dump_json()

    def _status(self) -> Status:
        replica, ledger = self._replica, self._replica.ledger
        consensus = replica.sitting.consensus
        ready = self._contributor.is_ready and replica.silent_through is not None
        own = {
            "node": replica.name,
            **dict(Presence.of(self._bundle, ledger.affairs.campaign, ready=ready)),
            "abstaining": self._mismatch or replica.voice.why_silent(ledger),
            "coordinator": consensus.proposer(max(0, consensus.pledge.attempt)),
            "objections": list(replica.objections),
        }
        return Status.model_validate(own | facts_of(ledger))

    def _settle_in(self, ledger: Ledger) -> None:
        self._contributor.get_ready(ledger.affairs.campaign)
        self._contributor.publish(ledger)

    def _hear(self, sender: str, envelope: wire.Envelope) -> None:
        self._replica.hear(sender, envelope)
        if envelope.committed > self._replica.ledger.height:
            # The next block's proposal may overtake this one's last votes.
            has_block = any(proposal.block.header for proposal in envelope.proposals[:1])
            self._early[sender, has_block] = envelope

    def _hear_again(self, sender: str, envelope: wire.Envelope) -> None:
        if envelope.committed == self._replica.ledger.height:
            self._replica.hear(sender, envelope)

    def _beat(self) -> None:
        replica, height = self._replica, self._replica.ledger.height
        replica.wake()
        self._network.tell(replica.envelope())
        consensus = replica.sitting.consensus
        # Only in the first turns: on a link too thin for heartbeats, later ones get their time.
        in_first_turns = 0 <= (attempt := consensus.pledge.attempt) < len(replica.ledger.retained)
        if in_first_turns and self._network.is_silent(consensus.proposer(attempt)):
            replica.give_up_on_coordinator()
        if height == self._last_beat_at and self._network.ahead_of(height):
            self._loop.beside(self._fetch)
        self._last_beat_at = height
        self._loop.later(_HEARTBEAT_SECONDS, self._beat)

    def _fetch(self) -> None:
        ledger = self._replica.ledger
        ahead = self._network.ahead_of(ledger.height)
        if not ahead or not self._fetching.acquire(blocking=False):
            return
        peer = random.choice(ahead)
        try:
            take_history(
                peer.fetch(ledger.height, _FETCH_SECONDS),
                largest_snapshot(ledger, _NEWCOMERS),
                lambda *proof: self._loop.call(partial(self._replica.leap, *proof)),
                lambda commit: self._loop.call(partial(self._replica.catch_up, commit)),
            )
        except (grpc.RpcError, BrokenChainError, DecodeError, ValueError) as error:
            log.warning("Could not catch up from %s: %.200r", peer.name, error)
        finally:
            self._fetching.release()
