"""The node's gRPC server: who may call it, how often, and with how much."""

import json
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

import grpc

from fedfire.core.errors import FedfireError
from fedfire.federation.members.bundle import AUTHORITY, CERTIFICATE, KEY, Bundle
from fedfire.federation.members.pki import identity
from fedfire.federation.members.status import Status
from fedfire.federation.rotation.client import KEEPALIVE
from fedfire.federation.rotation.service_pb2_grpc import PeerServicer, add_PeerServicer_to_server
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.charter import ADMIN

CALLS_A_SECOND, BURST, CALLS_AT_ONCE = 100, 300, 6
_FETCH_COSTS = 50


class PeerHandler(Protocol):
    """Each method may refuse with a ``FedfireError``."""

    def key_of(self, name: str) -> str | None: ...

    def gossip(self, caller: str, envelope: wire.Envelope) -> None: ...

    def overhear(self, caller: str, envelope: wire.Envelope) -> None:
        """From a caller that is refused, but may have joined since this node's last block."""

    def answer(self, caller: str, ask: wire.Ask, is_waiting: Callable[[], bool]) -> wire.Update: ...

    def history(self, after: int) -> Iterator[wire.Piece]: ...

    def submit(self, order: wire.SignedCommand) -> None: ...

    def status(self) -> Status: ...


@dataclass
class _Allowance:
    calls: float = BURST
    at: float = field(default_factory=time.monotonic)
    running: int = 0

    def take(self, cost: int) -> bool:
        now = time.monotonic()
        self.calls, self.at = min(BURST, self.calls + (now - self.at) * CALLS_A_SECOND), now
        if allowed := self.calls >= cost and self.running < CALLS_AT_ONCE:
            self.calls -= cost
            self.running += 1
        return allowed


class PeerServer(PeerServicer):
    def __init__(self, bundle: Bundle, handler: PeerHandler) -> None:
        self._bundle, self._handler = bundle, handler
        self._allowances: dict[str, _Allowance] = defaultdict(_Allowance)
        self._lock = threading.Lock()
        self._server: grpc.Server | None = None

    def open(self, address: str, largest_message: int, callers: int) -> None:
        """Also to change the limits, which ends the calls that are under way."""
        self.close(wait=1)
        options = [
            ("grpc.max_receive_message_length", largest_message),
            ("grpc.so_reuseport", 0),
            *KEEPALIVE,
        ]
        threads, read = callers * CALLS_AT_ONCE, self._bundle.read
        server = grpc.server(ThreadPoolExecutor(threads), None, None, options, threads)
        add_PeerServicer_to_server(self, server)
        own = [(read(KEY), read(CERTIFICATE))]
        try:
            server.add_secure_port(address, grpc.ssl_server_credentials(own, read(AUTHORITY), True))
        except RuntimeError:
            raise FedfireError(f"Cannot listen on {address}; free it, or pass --listen.") from None
        server.start()
        self._server = server

    def close(self, wait: float = 5) -> None:
        if self._server:
            self._server.stop(0).wait(wait)

    def Gossip(self, envelope: wire.Envelope, call: "grpc.ServicerContext") -> wire.Answer:
        with self._admitted(
            call, stranger=lambda name: self._handler.overhear(name, envelope)
        ) as caller:
            self._handler.gossip(caller, envelope)
        return wire.Answer()

    def Collect(self, ask: wire.Ask, call: "grpc.ServicerContext") -> wire.Update:
        with self._admitted(call) as caller:
            return self._handler.answer(caller, ask, call.is_active)

    def Fetch(self, ask: wire.Ask, call: "grpc.ServicerContext") -> Iterator[wire.Piece]:
        with self._admitted(call, _FETCH_COSTS):
            yield from self._handler.history(ask.committed)

    def Submit(self, order: wire.SignedCommand, call: "grpc.ServicerContext") -> wire.Answer:
        with self._admitted(call):
            self._handler.submit(order)
        return wire.Answer()

    def Stage(self, chunk: wire.Chunk, call: "grpc.ServicerContext") -> wire.Answer:
        with self._admitted(call) as caller:
            if caller != ADMIN:
                raise FedfireError("Only the admin hands out files.")
            return wire.Answer(json=json.dumps(self._bundle.files.stage(chunk)))

    def Read(self, asked: wire.Chunk, call: "grpc.ServicerContext") -> wire.Chunk:
        with self._admitted(call):
            return self._bundle.files.chunk(asked)

    def Status(self, _: wire.Ask, call: "grpc.ServicerContext") -> wire.Answer:
        with self._admitted(call):
            return wire.Answer(json=self._handler.status().model_dump_json())

    @contextmanager
    def _admitted(
        self,
        call: "grpc.ServicerContext",
        cost: int = 1,
        stranger: Callable[[str], None] = lambda name: None,
    ) -> Iterator[str]:
        """TLS has shown a certificate from the CA. Its key must be a member's."""
        name, key = identity(call.auth_context()["x509_pem_cert"][0])
        with self._lock:  # By key, so that a retired one cannot use up its successor's calls.
            allowed = self._allowances[key].take(cost)
        if not allowed:
            call.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "too many calls")
        try:
            if key != self._handler.key_of(name):
                stranger(name)
                call.abort(grpc.StatusCode.PERMISSION_DENIED, f"{name} is not a member")
            yield name
        except FedfireError as error:
            call.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))
        finally:
            with self._lock:
                self._allowances[key].running -= 1
