"""The two ways in which a coordinator collects updates."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.state import Ledger
from fedfire.errors import FedfireError
from fedfire.federation.bundle import Bundle
from fedfire.federation.site import Contributor
from fedfire.flower.signed import PeerGrid, collect
from fedfire.peer.connections import Network
from fedfire.peer.superlink import FlowerProcesses

SUPERLINK_PORT_OFFSET = 1000

log = logging.getLogger(__name__)


class PeerLink:
    """Over the peers' own gRPC."""

    def __init__(self, bundle: Bundle, network: Network, contributor: Contributor) -> None:
        self._bundle, self._network, self._contributor = bundle, network, contributor
        self._settings, self._worker = bundle.charter.settings, ThreadPoolExecutor(1)
        self.host = ""  # On which this node listens.

    def collect(self, ledger: Ledger, was_there: bool) -> list[wire.Update]:
        def own(_: wire.Ask) -> "Future[wire.Update]":
            return self._worker.submit(self._contributor.update, ledger, was_there)

        others = [partial(self._network.collect, name) for name in self._others(ledger)]
        grid = PeerGrid(dict(enumerate([*others, own], start=2)))
        return collect(
            grid, str(ledger.task(self._settings)), ledger.height, self._settings.timeout
        )

    def answer(
        self,
        caller: str,
        ask: wire.Ask,
        ledger: Ledger,
        was_there: bool,
        is_waiting: Callable[[], bool],
    ) -> wire.Update:
        return self._contributor.update(ledger, was_there)

    def close(self) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)

    def _others(self, ledger: Ledger) -> list[str]:
        """Those that have fallen silent are not waited for, unless they are needed."""
        others = [name for name in ledger.retained if name != self._bundle.name]
        heard = [name for name in others if not self._network.is_silent(name)]
        return heard if len(heard) + 1 >= ledger.least_updates else others


class SuperLinkLink(PeerLink):
    """The paper's way: a fresh SuperLink on the coordinator, whose code the others then run."""

    def __init__(self, bundle: Bundle, network: Network, contributor: Contributor) -> None:
        super().__init__(bundle, network, contributor)
        self._running: set[FlowerProcesses] = set()

    def collect(self, ledger: Ledger, was_there: bool) -> list[wire.Update]:
        own_address = ledger.electorate.members[self._bundle.name].address
        port = int(own_address.rpartition(":")[2]) + SUPERLINK_PORT_OFFSET
        deadline, others = time.time() + self._settings.timeout, self._others(ledger)
        local = f"{'127.0.0.1' if self.host == '0.0.0.0' else self.host}:{port}"
        with FlowerProcesses(self._running) as flower:
            if not flower.start_superlink(self.host, port, local, deadline):
                log.warning("The SuperLink did not start: %s", flower.last_words())
                return []
            ask = wire.Ask(committed=ledger.height, superlink_port=port)
            calls = [self._network.collect(name, ask) for name in others]
            try:
                self._attach(flower, local, ledger, was_there)
                task = str(ledger.task(self._settings))
                return flower.collect(local, task, ledger.height, len(others) + 1, deadline)
            finally:
                for call in calls:
                    call.cancel()

    def answer(
        self,
        caller: str,
        ask: wire.Ask,
        ledger: Ledger,
        was_there: bool,
        is_waiting: Callable[[], bool],
    ) -> wire.Update:
        host = self._network.peer(caller).address.rpartition(":")[0]
        deadline = time.monotonic() + self._settings.timeout
        with FlowerProcesses(self._running) as flower:
            self._attach(flower, f"{host}:{ask.superlink_port}", ledger, was_there)
            while is_waiting() and time.monotonic() < deadline:
                time.sleep(0.1)
        raise FedfireError("The update goes through the SuperLink.")

    def close(self) -> None:
        for flower in list(self._running):
            flower.stop()

    def _attach(
        self, flower: FlowerProcesses, address: str, ledger: Ledger, was_there: bool
    ) -> None:
        self._contributor.get_ready(ledger.affairs.campaign)
        node_config = {
            "bundle": str(self._bundle.path.absolute()),
            "dataset": str(self._contributor.dataset),
            "attack": self._contributor.attack or "",
            "was-there": was_there,
        }
        flower.start_supernode(address, node_config, "--insecure")
