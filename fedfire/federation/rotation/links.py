"""The two ways in which a coordinator reaches the other peers' ClientApps."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from fedfire.core.errors import FedfireError
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.participant import member_config
from fedfire.federation.members.site import Site
from fedfire.federation.rotation.connections import Connections
from fedfire.federation.rotation.superlink import FlowerProcesses
from fedfire.federation.rotation.turn import coordinate
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.chain import FederationState
from fedfire.federation.state.handoff import Handoff
from fedfire.federation.state.scores import Scrutiny, audit_of
from fedfire.flower.grid import PeerGrid

SUPERLINK_PORT_OFFSET = 1000

log = logging.getLogger(__name__)


class Link(ABC):
    def __init__(self, bundle: Bundle, connections: Connections, site: Site, host: str) -> None:
        self._bundle, self._connections, self._site = bundle, connections, site
        self._host = host  # On which this node listens.

    @abstractmethod
    def coordinate(
        self, federation: FederationState, others: list[str], was_there: bool
    ) -> Handoff | None: ...

    @abstractmethod
    def answer(
        self,
        caller: str,
        ask: wire.Ask,
        federation: FederationState,
        was_there: bool,
        is_waiting: Callable[[], bool],
    ) -> wire.Update: ...

    @abstractmethod
    def close(self) -> None: ...


class PeerLink(Link):
    """Over the peers' own gRPC."""

    def __init__(self, bundle: Bundle, connections: Connections, site: Site, host: str) -> None:
        super().__init__(bundle, connections, site, host)
        self._worker = ThreadPoolExecutor(1)

    def coordinate(
        self, federation: FederationState, others: list[str], was_there: bool
    ) -> Handoff | None:
        ask, me = wire.Ask(committed=federation.height), self._bundle.name
        calls = {n: partial(self._connections.collect, n, ask) for n in others}
        calls[me] = partial(self._worker.submit, self._site.update, federation, was_there)
        return coordinate(PeerGrid(calls), self._bundle.state_machine, federation, me)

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


class SuperLinkLink(Link):
    """The paper's way: a fresh SuperLink on the coordinator, whose code the others then run."""

    def __init__(self, bundle: Bundle, connections: Connections, site: Site, host: str) -> None:
        super().__init__(bundle, connections, site, host)
        self._running: set[FlowerProcesses] = set()

    def coordinate(
        self, federation: FederationState, others: list[str], was_there: bool
    ) -> Handoff | None:
        body = self._run_server_app(federation, others, was_there)
        if len(body.updates) < federation.requirements.replies:
            return None
        audit = audit_of(body.scores, Scrutiny.NONE)
        result = self._bundle.state_machine.conclude(
            federation, body.updates, self._bundle.name, audit
        )
        return Handoff(result, body.updates)

    def answer(
        self,
        caller: str,
        ask: wire.Ask,
        federation: FederationState,
        was_there: bool,
        is_waiting: Callable[[], bool],
    ) -> wire.Update:
        host = self._connections.peer(caller).address.rpartition(":")[0]
        deadline = time.monotonic() + federation.settings.timeout
        with FlowerProcesses(self._running) as flower:
            self._attach(flower, f"{host}:{ask.superlink_port}", federation, was_there)
            while is_waiting() and time.monotonic() < deadline:
                time.sleep(0.1)
        raise FedfireError("The update goes through the SuperLink.")

    def close(self) -> None:
        for flower in list(self._running):
            flower.stop()

    def _run_server_app(
        self, federation: FederationState, others: list[str], was_there: bool
    ) -> wire.Body:
        own_address = federation.validators.members[self._bundle.name].address
        port = int(own_address.rpartition(":")[2]) + SUPERLINK_PORT_OFFSET
        deadline = time.time() + federation.settings.timeout
        local = f"{'127.0.0.1' if self._host == '0.0.0.0' else self._host}:{port}"
        with FlowerProcesses(self._running) as flower:
            if not flower.start_superlink(self._host, port, local, deadline):
                log.warning("The SuperLink did not start: %s", flower.log_tail())
                return wire.Body()
            ask = wire.Ask(committed=federation.height, superlink_port=port)
            calls = [self._connections.collect(name, ask) for name in others]
            try:
                self._attach(flower, local, federation, was_there)
                bundle, nodes = self._bundle.path.absolute(), len(others) + 1
                return flower.run(local, bundle, federation, nodes, deadline)
            finally:
                for call in calls:
                    call.cancel()

    def _attach(
        self, flower: FlowerProcesses, address: str, federation: FederationState, was_there: bool
    ) -> None:
        self._site.get_ready(federation.control.campaign, upgrade := federation.control.upgrade)
        config = member_config(
            self._bundle, upgrade, self._site.dataset, self._site.attack, was_there
        )
        if self._bundle.privacy_ledger:
            flower.run_only_the_installed_app()
        flower.start_supernode(address, config, "--insecure")
