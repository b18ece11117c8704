"""A node's process: one thread decides, and others talk, train and fetch."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import grpc

from fedfire.attacks.plan import AttackPlan
from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.block_store import BlockStore
from fedfire.consensus.block_sync import NEWCOMERS, Download, serve_history
from fedfire.consensus.handoff import Handoff
from fedfire.consensus.node import Node
from fedfire.consensus.replica import Replica
from fedfire.consensus.state import FederationState
from fedfire.consensus.state_machine import Transition
from fedfire.consensus.state_sync import BrokenChainError
from fedfire.determinism import one_thread
from fedfire.errors import FedfireError
from fedfire.federation.bundle import Bundle
from fedfire.federation.site import Site
from fedfire.federation.status import Presence, Status, peer_status
from fedfire.peer.autostart import start_when_ready
from fedfire.peer.connections import Connections
from fedfire.peer.event_loop import EventLoop
from fedfire.peer.links import PeerLink, SuperLinkLink
from fedfire.peer.outdated import explain_until_stopped
from fedfire.peer.server import PeerServer
from fedfire.rules import UnknownRulesError
from fedfire.storage import exclusively, remove_partial_files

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
    with exclusively(bundle.state_folder, taken), suppress(KeyboardInterrupt), one_thread():
        remove_partial_files(bundle.state_folder)
        try:
            daemon = Daemon(bundle, data, routes, attack, replica)
        except UnknownRulesError as error:
            explain_until_stopped(bundle, listen, error.reason)
        except BrokenChainError as error:
            raise FedfireError(
                f"{error} Delete {bundle.state_folder}, and the node will fetch it from its peers."
            ) from None
        daemon.run(listen)


class Daemon:
    def __init__(
        self,
        bundle: Bundle,
        data: Path,
        routes: Mapping[str, str],
        attack: str | None,
        replica: type[Replica],
    ) -> None:
        self._bundle, self._routes, self._loop = bundle, routes, EventLoop()
        self._store = BlockStore(bundle.state_folder, bundle.rules)
        self._node = Node(bundle.name, bundle.key, self._store, self, replica)
        self._site = Site(bundle, data, attack)
        federation = self._node.federation
        largest = bundle.rules.largest_body(federation, NEWCOMERS)
        self._connections = Connections(bundle, routes, largest)
        callers = len(federation.validators.members) + NEWCOMERS
        self._server = PeerServer(bundle, self, largest, callers)
        link = SuperLinkLink if bundle.charter.link == "superlink" else PeerLink
        self._link = link(bundle, self._connections, self._site)
        self._stood_ready_for = -1

    def run(self, listen: str | None = None) -> None:
        """Until an interrupt, or a fault of this node's own."""
        federation = self._node.federation
        address = listen or self._bundle.listening_address(federation.validators)
        self._link.host = address.rpartition(":")[0]
        self._server.open(address)
        log.info("%s listens on %s, at block %d.", self._bundle.name, address, federation.height)
        try:
            self._connections.follow(federation.validators)
            self._loop.beside(partial(self._settle_in, federation))
            self._loop.beside(partial(start_when_ready, self._bundle, self._routes, self))
            self._loop.later(0, self._node.start)
            self._loop.run()
        finally:
            self._server.close()
            self._connections.close()
            self._link.close()

    # What the node needs.

    def time(self) -> float:
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()

    def later(self, seconds: float, then: Callable[[], None]) -> None:
        self._loop.later(seconds, then)

    def tell(self, envelope: wire.Envelope) -> None:
        self._connections.tell(envelope)

    def propose(self, envelope: wire.Envelope) -> None:
        self._connections.propose(envelope)

    def coordinate(
        self, federation: FederationState, others: list[str], then: Callable[[Handoff | None], None]
    ) -> None:
        def run_strategy() -> None:
            was_there = self._stood_ready_for == federation.height
            self._loop.later(0, partial(then, self._link.coordinate(federation, others, was_there)))

        self._loop.beside(run_strategy)

    def fetch(self, peer: str, after: int, download: Download, then: Callable[[], None]) -> None:
        def stream() -> None:
            try:
                for piece in self._connections.peer(peer).fetch(after, _FETCH_SECONDS):
                    self._loop.call(partial(download.take, piece))
            except (grpc.RpcError, FedfireError, KeyError, ValueError) as error:
                log.warning("Could not catch up from %s: %.200r", peer, error)
            finally:
                self._loop.later(0, then)

        self._loop.beside(stream)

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

    # What the gRPC server needs.

    def key_of(self, name: str) -> str | None:
        return self._node.federation.key_of(name)

    def gossip(self, caller: str, envelope: wire.Envelope) -> None:
        self._loop.call(partial(self._node.hear, caller, envelope))

    def answer(self, caller: str, ask: wire.Ask, is_waiting: Callable[[], bool]) -> wire.Update:
        deadline = time.monotonic() + self._node.federation.settings.timeout
        while self._node.may_collect(caller, ask) is None:
            if not is_waiting() or time.monotonic() > deadline:
                break
            time.sleep(0.005)
        federation = self._node.federation
        if not self._node.may_collect(caller, ask) or federation.height != ask.committed:
            raise FedfireError("This node is at another block, or it is not your turn.")
        was_there = self._stood_ready_for == federation.height
        return self._link.answer(caller, ask, federation, was_there, is_waiting)

    def history(self, after: int) -> Iterator[wire.Piece]:
        try:
            yield from serve_history(self._store, after)
        except FileNotFoundError:
            raise FedfireError("That part of the history has just been pruned.") from None

    def submit(self, order: wire.Order) -> None:
        if not self._loop.call(partial(self._node.replica.submit, order)):
            raise FedfireError("The command is not the admin's, or is out of turn.")

    def status(self) -> Status:
        def compose() -> Status:
            campaign = self._node.federation.control.campaign
            return peer_status(
                self._node, Presence.of(self._bundle, campaign, ready=self._site.is_ready)
            )

        return self._loop.call(compose)

    def _settle_in(self, federation: FederationState) -> None:
        self._site.get_ready(federation.control.campaign)
        self._site.publish(federation)
