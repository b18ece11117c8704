"""The two ways in which a coordinator collects updates."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.state import FederationState
from fedfire.errors import FedfireError
from fedfire.federation.bundle import Bundle
from fedfire.federation.site import Site
from fedfire.flower.signed import PeerGrid, collect
from fedfire.peer.connections import Connections
from fedfire.peer.superlink import FlowerProcesses

SUPERLINK_PORT_OFFSET = 1000

log = logging.getLogger(__name__)


class PeerLink:
    """Over the peers' own gRPC."""

    def __init__(self, bundle: Bundle, connections: Connections, site: Site) -> None:
        self._bundle, self._connections, self._site = bundle, connections, site
        self._settings, self._worker = bundle.charter.settings, ThreadPoolExecutor(1)
        self.host = ""  # On which this node listens.

    def collect(self, federation: FederationState, was_there: bool) -> list[wire.Update]:
        def own(_: wire.Ask) -> "Future[wire.Update]":
            return self._worker.submit(self._site.update, federation, was_there)

        others = [partial(self._connections.collect, name) for name in self._others(federation)]
        grid = PeerGrid(dict(enumerate([*others, own], start=2)))
        return collect(
            grid, str(federation.phase(self._settings)), federation.height, self._settings.timeout
        )

    def answer(
        self,
        caller: str,
        ask: wire.Ask,
        federation: FederationState,
        was_there: bool,
        is_waiting: Callable[[], bool],
    ) -> wire.Update:
        return self._site.update(federation, was_there)

    def close(self) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)

    def _others(self, federation: FederationState) -> list[str]:
        """Those that have fallen silent are not waited for, unless they are needed."""
        others = [name for name in federation.retained if name != self._bundle.name]
        heard = [name for name in others if not self._connections.is_silent(name)]
        return heard if len(heard) + 1 >= federation.least_updates else others


class SuperLinkLink(PeerLink):
    """The paper's way: a fresh SuperLink on the coordinator, whose code the others then run."""

    def __init__(self, bundle: Bundle, connections: Connections, site: Site) -> None:
        super().__init__(bundle, connections, site)
        self._running: set[FlowerProcesses] = set()

    def collect(self, federation: FederationState, was_there: bool) -> list[wire.Update]:
        own_address = federation.validators.members[self._bundle.name].address
        port = int(own_address.rpartition(":")[2]) + SUPERLINK_PORT_OFFSET
        deadline, others = time.time() + self._settings.timeout, self._others(federation)
        local = f"{'127.0.0.1' if self.host == '0.0.0.0' else self.host}:{port}"
        with FlowerProcesses(self._running) as flower:
            if not flower.start_superlink(self.host, port, local, deadline):
                log.warning("The SuperLink did not start: %s", flower.last_words())
                return []
            ask = wire.Ask(committed=federation.height, superlink_port=port)
            calls = [self._connections.collect(name, ask) for name in others]
            try:
                self._attach(flower, local, federation, was_there)
                phase = str(federation.phase(self._settings))
                return flower.collect(local, phase, federation.height, len(others) + 1, deadline)
            finally:
                for call in calls:
                    call.cancel()

    def answer(
        self,
        caller: str,
        ask: wire.Ask,
        federation: FederationState,
        was_there: bool,
        is_waiting: Callable[[], bool],
    ) -> wire.Update:
        host = self._connections.peer(caller).address.rpartition(":")[0]
        deadline = time.monotonic() + self._settings.timeout
        with FlowerProcesses(self._running) as flower:
            self._attach(flower, f"{host}:{ask.superlink_port}", federation, was_there)
            while is_waiting() and time.monotonic() < deadline:
                time.sleep(0.1)
        raise FedfireError("The update goes through the SuperLink.")

    def close(self) -> None:
        for flower in list(self._running):
            flower.stop()

    def _attach(
        self, flower: FlowerProcesses, address: str, federation: FederationState, was_there: bool
    ) -> None:
        self._site.get_ready(federation.control.campaign)
        node_config = {
            "bundle": str(self._bundle.path.absolute()),
            "dataset": str(self._site.dataset),
            "attack": self._site.attack or "",
            "was-there": was_there,
        }
        flower.start_supernode(address, node_config, "--insecure")
