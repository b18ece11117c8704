"""Calls to peers, over gRPC with mutual TLS."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import partial
from typing import Any

import grpc
from pydantic import TypeAdapter, ValidationError

from fedfire.core.errors import FedfireError
from fedfire.federation.members.bundle import AUTHORITY, CERTIFICATE, KEY, Bundle
from fedfire.federation.members.pki import host_name
from fedfire.federation.rotation.name_monitor import NameMonitor
from fedfire.federation.rotation.service_pb2_grpc import PeerStub
from fedfire.federation.state import wire_pb2 as wire

KEEPALIVE = [
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 60_000),
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
]
GOSSIP_SECONDS, _CHUNK_SECONDS = 20, 120
LARGEST_PIECE = 2**28  # Of history, which may be from an upgrade that this node has yet to see.

# The system's resolver, which knows .local names; gRPC's own asks only DNS and the hosts file.
os.environ.setdefault("GRPC_DNS_RESOLVER", "native")
_DIGESTS = TypeAdapter(list[str])


class PeerClient:
    """The other end must hold the federation's certificate for ``name``."""

    def __init__(self, bundle: Bundle, name: str, address: str, largest_message: int) -> None:
        self.name, self.address = name, address
        credentials = grpc.ssl_channel_credentials(*map(bundle.read, (AUTHORITY, KEY, CERTIFICATE)))
        options = [
            ("grpc.ssl_target_name_override", host_name(name)),
            ("grpc.max_receive_message_length", largest_message),
            ("grpc.enable_http_proxy", 0),
            ("grpc.initial_reconnect_backoff_ms", 200),
            ("grpc.max_reconnect_backoff_ms", 1000),
            *KEEPALIVE,
        ]
        self._open = partial(grpc.secure_channel, address, credentials, options)
        self._channels, self._replacing = [self._open()], threading.Lock()
        self._stub = PeerStub(self._channels[-1])
        self._name_monitor = NameMonitor(address, self._replace_channel)

    def close(self) -> None:
        with self._replacing:
            while self._channels:
                self._channels.pop().close()

    def gossip(self, envelope: wire.Envelope, timeout: float) -> None:
        try:
            self._stub.Gossip(envelope, timeout)
        except grpc.RpcError:
            self._name_monitor.check()  # Here, as this is the heartbeat.
            raise

    def collect(self, ask: wire.Ask, timeout: float) -> "Future[wire.Update]":
        call: Future[wire.Update] = self._stub.Collect.future(ask, timeout)
        return call

    def fetch(self, committed: int, timeout: float) -> Iterator[wire.Piece]:
        yield from self._stub.Fetch(wire.Ask(committed=committed), timeout)

    def submit(self, order: wire.SignedCommand, timeout: float) -> None:
        self._stub.Submit(order, timeout)

    def stage(self, chunk: wire.Chunk) -> list[str]:
        """The digests of the files that the peer still lacks."""
        try:
            return _DIGESTS.validate_json(self._patiently(self._stub.Stage, chunk).json)
        except ValidationError:
            raise FedfireError("Its answer makes no sense.") from None

    def read(self, asked: wire.Chunk) -> wire.Chunk:
        return self._patiently(self._stub.Read, asked)  # type: ignore[no-any-return]

    def _patiently(self, method: Callable[[wire.Chunk, float], Any], chunk: wire.Chunk) -> Any:
        """On a fast link, a file's chunks can exceed the peer's limit on calls."""
        for pause in (0.5, 2, 0):
            try:
                return method(chunk, _CHUNK_SECONDS)
            except grpc.RpcError as error:
                if not pause or error.code() != grpc.StatusCode.RESOURCE_EXHAUSTED:
                    raise FedfireError(f"{error.details()!s:.200}") from None
                time.sleep(pause)
        return None

    def status(self, timeout: float) -> str:
        return str(self._stub.Status(wire.Ask(), timeout).json)

    def _replace_channel(self) -> None:
        """A new one looks the name up at once. The last stays open for the calls that are on it."""
        with self._replacing:
            if self._channels:
                *older, last = self._channels
                self._channels = [last, self._open()]
                self._stub = PeerStub(self._channels[-1])
                for channel in older:
                    channel.close()


class CoalescingSender:
    """Delivers the newest envelope to one peer, so that a slow peer holds up nobody else."""

    def __init__(self, peer: PeerClient, timeout: float, tries: int = 1) -> None:
        self._peer, self._timeout, self._tries = peer, timeout, tries
        self._waiting: wire.Envelope | None = None
        self._changed, self._is_closed = threading.Condition(), False
        self.is_refused = False
        threading.Thread(target=self._deliver, daemon=True).start()

    def post(self, envelope: wire.Envelope) -> None:
        with self._changed:
            self._waiting = envelope
            self._changed.notify()

    def close(self) -> None:
        self._is_closed = True
        self.post(wire.Envelope())

    def _deliver(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting is not None)
                envelope, self._waiting = self._waiting or wire.Envelope(), None
            for _ in range(self._tries):
                if self._is_closed:
                    return
                try:
                    self._peer.gossip(envelope, self._timeout)
                    self.is_refused = False
                    break
                except grpc.RpcError as error:
                    self.is_refused = error.code() == grpc.StatusCode.PERMISSION_DENIED
                except ValueError:  # gRPC's word for a closed channel.
                    break
                time.sleep(0.3)
                if self._waiting is not None:
                    break
