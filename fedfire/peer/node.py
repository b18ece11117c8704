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
from fedfire.consensus.block_store import BlockStore
from fedfire.consensus.block_sync import largest_snapshot, serve_history, take_history
from fedfire.consensus.charter import RULES_VERSION
from fedfire.consensus.handoff import Handoff
from fedfire.consensus.replica import Replica
from fedfire.consensus.state import FederationState
from fedfire.consensus.state_machine import Transition
from fedfire.consensus.state_sync import BrokenChainError
from fedfire.determinism import one_thread
from fedfire.errors import FedfireError
from fedfire.federation.bundle import Bundle
from fedfire.federation.site import Site
from fedfire.federation.status import Presence, Status, facts_of
from fedfire.peer.autostart import open_when_ready
from fedfire.peer.connections import Connections
from fedfire.peer.event_loop import EventLoop
from fedfire.peer.links import PeerLink, SuperLinkLink
from fedfire.peer.server import PeerServer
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
        self._bundle, self._rules, self._loop = bundle, bundle.rules, EventLoop()
        self._store = BlockStore(bundle.state_folder, bundle.rules)
        self._replica = replica(bundle, self._store, self)
        self._site = Site(bundle, data, attack)
        federation = self._replica.federation
        largest = self._rules.largest_body(federation, _NEWCOMERS)
        self._connections = Connections(bundle, routes, largest)
        self._server = PeerServer(
            bundle, self, largest, len(federation.validators.members) + _NEWCOMERS
        )
        link = SuperLinkLink if bundle.charter.link == "superlink" else PeerLink
        self._link = link(bundle, self._connections, self._site)
        self._early: dict[tuple[str, bool], wire.Envelope] = {}
        self._fetching = threading.Lock()
        self._stood_ready_for, self._last_beat_at = -1, -1
        self._mismatch, self._routes = bundle.rules_mismatch, routes

    def run(self, listen: str | None = None) -> None:
        """Until an interrupt, or a fault of this node's own."""
        federation = self._replica.federation
        address = listen or self._bundle.listening_address(federation.validators)
        self._link.host = address.rpartition(":")[0]
        with one_thread():
            self._server.open(address)
            log.info(
                "%s listens on %s, at block %d.", self._bundle.name, address, federation.height
            )
            try:
                if self._mismatch:
                    log.warning("Abstaining: %s.", self._mismatch)
                else:
                    self._connections.follow(federation.validators)
                    self._loop.beside(partial(self._settle_in, federation))
                    self._loop.beside(partial(open_when_ready, self._bundle, self._routes, self))
                    self._loop.later(0, self._replica.start)
                    self._loop.later(0, self._beat)
                self._loop.run()
            finally:
                self._server.close()
                self._connections.close()
                self._link.close()

    # What the replica needs.

    def tell(self, envelope: wire.Envelope) -> None:
        self._connections.tell(envelope)

    def propose(self, envelope: wire.Envelope) -> None:
        self._connections.propose(envelope)

    def later(self, seconds: float, then: Callable[[], None]) -> None:
        self._loop.later(seconds, then)

    def coordinate(
        self, federation: FederationState, then: Callable[[Handoff | None], None]
    ) -> None:
        def run_strategy() -> None:
            handoff = self._link.coordinate(federation, self._stood_ready_for == federation.height)
            self._loop.later(0, partial(then, handoff))

        self._loop.beside(run_strategy)

    def committed(self, transition: Transition, *, live: bool) -> None:
        federation = transition.federation
        if live and self._site.is_ready:
            self._stood_ready_for = federation.height
        self._connections.follow(federation.validators)
        if transition.record:
            self._bundle.campaign_folder(federation.control.campaign).append(transition.record)
            log.info("%s", transition.record.describe())
        else:
            self._loop.beside(partial(self._settle_in, federation))
        while self._early:
            (sender, _), envelope = self._early.popitem()
            self._loop.later(0, partial(self._hear_again, sender, envelope))

    # What the gate needs.

    def member_key(self, name: str) -> str | None:
        return self._replica.federation.validators.key(name)

    def gossip(self, caller: str, envelope: wire.Envelope) -> None:
        if self._mismatch or envelope.rules != RULES_VERSION:
            raise FedfireError("The two nodes have different rules versions.")
        self._connections.heard(caller, envelope.committed)
        self._loop.call(partial(self._hear, caller, envelope))

    def answer(self, caller: str, ask: wire.Ask, is_waiting: Callable[[], bool]) -> wire.Update:
        deadline = time.monotonic() + self._bundle.charter.settings.timeout
        while (federation := self._replica.federation).height < ask.committed:
            if not is_waiting() or time.monotonic() > deadline:
                break
            time.sleep(0.005)
        if (
            self._mismatch
            or federation.height != ask.committed
            or caller not in federation.retained
        ):
            raise FedfireError(
                self._mismatch or "This node is at another block, or you are evicted."
            )
        return self._link.answer(
            caller, ask, federation, self._stood_ready_for == federation.height, is_waiting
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
        replica, federation = self._replica, self._replica.federation
        consensus = replica.height_state.consensus
        ready = self._site.is_ready and replica.silent_through is not None
        own = {
            "node": replica.name,
            **dict(Presence.of(self._bundle, federation.control.campaign, ready=ready)),
            "abstaining": self._mismatch or replica.guard.why_silent(federation),
            "coordinator": consensus.proposer(max(0, consensus.hard_state.attempt)),
            "objections": list(replica.objections),
        }
        return Status.model_validate(own | facts_of(federation))

    def _settle_in(self, federation: FederationState) -> None:
        self._site.get_ready(federation.control.campaign)
        self._site.publish(federation)

    def _hear(self, sender: str, envelope: wire.Envelope) -> None:
        self._replica.hear(sender, envelope)
        if envelope.committed > self._replica.federation.height:
            # The next block's proposal may overtake this one's last votes.
            has_block = any(proposal.block.header for proposal in envelope.proposals[:1])
            self._early[sender, has_block] = envelope

    def _hear_again(self, sender: str, envelope: wire.Envelope) -> None:
        if envelope.committed == self._replica.federation.height:
            self._replica.hear(sender, envelope)

    def _beat(self) -> None:
        replica, height = self._replica, self._replica.federation.height
        replica.wake()
        self._connections.tell(replica.envelope())
        consensus = replica.height_state.consensus
        # Only in the first turns: on a link too thin for heartbeats, later ones get their time.
        in_first_turns = (
            0 <= (attempt := consensus.hard_state.attempt) < len(replica.federation.retained)
        )
        if in_first_turns and self._connections.is_silent(consensus.proposer(attempt)):
            replica.give_up_on_coordinator()
        if height == self._last_beat_at and self._connections.ahead_of(height):
            self._loop.beside(self._fetch)
        self._last_beat_at = height
        self._loop.later(_HEARTBEAT_SECONDS, self._beat)

    def _fetch(self) -> None:
        federation = self._replica.federation
        ahead = self._connections.ahead_of(federation.height)
        if not ahead or not self._fetching.acquire(blocking=False):
            return
        peer = random.choice(ahead)
        try:
            take_history(
                peer.fetch(federation.height, _FETCH_SECONDS),
                largest_snapshot(federation, _NEWCOMERS),
                lambda *proof: self._loop.call(partial(self._replica.sync_state, *proof)),
                lambda commit: self._loop.call(partial(self._replica.catch_up, commit)),
            )
        except (grpc.RpcError, BrokenChainError, DecodeError, ValueError) as error:
            log.warning("Could not catch up from %s: %.200r", peer.name, error)
        finally:
            self._fetching.release()
