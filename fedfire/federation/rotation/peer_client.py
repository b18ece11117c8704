"""Calls to a peer, over gRPC with mutual TLS."""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from ipaddress import ip_address
from typing import TypeVar

import grpc
from pydantic import TypeAdapter, ValidationError
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_chain, wait_fixed

from fedfire.core.address import Address
from fedfire.core.errors import FedfireError
from fedfire.federation.members.bundle import AUTHORITY, CERTIFICATE, KEY, Bundle
from fedfire.federation.members.pki import host_name
from fedfire.federation.members.protocol_check import PROTOCOL_HEADERS
from fedfire.federation.rotation.service_pb2_grpc import PeerStub
from fedfire.federation.state import wire_pb2 as wire

CONNECTION_OPTIONS = [
    ("grpc.http2.bdp_probe", 0),  # Its pings would nearly double the cost of a heartbeat.
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 60_000),
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
]
MAX_PIECE_BYTES = 2**28  # Of history, which may be from an upgrade that this node has yet to see.

_CHUNK_SECONDS = 120
_FETCH_SECONDS = 600
_SECONDS_BETWEEN_LOOKUPS = 2
_HEADERS = tuple(PROTOCOL_HEADERS.items())
_DIGESTS = TypeAdapter(list[str])

# The system's resolver, which knows .local names; gRPC's own asks only DNS and the hosts file.
os.environ.setdefault("GRPC_DNS_RESOLVER", "native")

Answer = TypeVar("Answer")


class PeerClient:
    """A channel to one peer, which must hold the federation's certificate for ``name``."""

    def __init__(self, bundle: Bundle, name: str, address: str, max_message_bytes: int) -> None:
        self.name = name
        self.address = address
        credentials = grpc.ssl_channel_credentials(
            root_certificates=bundle.read(AUTHORITY),
            private_key=bundle.read(KEY),
            certificate_chain=bundle.read(CERTIFICATE),
        )
        options = [
            ("grpc.ssl_target_name_override", host_name(name)),
            ("grpc.max_receive_message_length", max_message_bytes),
            ("grpc.enable_http_proxy", 0),
            ("grpc.initial_reconnect_backoff_ms", 200),
            ("grpc.max_reconnect_backoff_ms", 1000),
            *CONNECTION_OPTIONS,
        ]
        self._open_channel = partial(grpc.secure_channel, address, credentials, options)
        self._channels = [self._open_channel()]
        self._replacing = threading.Lock()
        self._stub = PeerStub(self._channels[-1])
        self._name_monitor = _NameMonitor(address, self._replace_channel)

    def close(self) -> None:
        with self._replacing:
            while self._channels:
                self._channels.pop().close()

    def hang_up(self) -> None:
        """Until the next call. Left to itself, gRPC would go on dialling once a second."""
        with self._replacing:
            if self._channels:
                while self._channels:
                    self._channels.pop().close()
                self._channels = [self._open_channel()]
                self._stub = PeerStub(self._channels[-1])

    def gossip(self, envelope: wire.Envelope, timeout: float) -> None:
        try:
            self._stub.Gossip(envelope, timeout, _HEADERS, compression=grpc.Compression.Deflate)
        except grpc.RpcError:
            self._name_monitor.check()  # Here, as this is the heartbeat.
            raise

    def collect(self, ask: wire.Ask, timeout: float) -> "Future[wire.Update]":
        call: Future[wire.Update] = self._stub.Collect.future(ask, timeout, _HEADERS)
        return call

    def fetch(self, committed: int) -> Iterator[wire.Piece]:
        yield from self._stub.Fetch(wire.Ask(committed=committed), _FETCH_SECONDS, _HEADERS)

    def submit(self, command: wire.SignedCommand, timeout: float) -> None:
        self._stub.Submit(command, timeout, _HEADERS)

    def status(self, timeout: float) -> str:
        return str(self._stub.Status(wire.Ask(), timeout, _HEADERS).json)

    def stage(self, chunk: wire.Chunk) -> list[str]:
        """The digests of the files that the peer still lacks."""
        answer: wire.Answer = _transfer_chunk(self._stub.Stage, chunk)
        try:
            return _DIGESTS.validate_json(answer.json)
        except ValidationError:
            raise FedfireError("Its answer makes no sense.") from None

    def read(self, asked: wire.Chunk) -> wire.Chunk:
        chunk: wire.Chunk = _transfer_chunk(self._stub.Read, asked)
        return chunk

    def _replace_channel(self) -> None:
        """A new one looks the name up at once. The last stays open for the calls that are on it."""
        with self._replacing:
            if self._channels:
                *older, last = self._channels
                self._channels = [last, self._open_channel()]
                self._stub = PeerStub(self._channels[-1])
                for channel in older:
                    channel.close()


def has_foreign_certificate(error: grpc.RpcError) -> bool:
    """Whether the call failed because the federation's CA does not vouch for what answered."""
    return "CERTIFICATE_VERIFY_FAILED" in (error.details() or "")


def _transfer_chunk(method: Callable[..., Answer], chunk: wire.Chunk) -> Answer:
    """On a fast link, a file's chunks can exceed the peer's limit on calls."""
    patiently = Retrying(
        retry=retry_if_exception(_is_over_the_limit),
        wait=wait_chain(wait_fixed(0.5), wait_fixed(2)),
        stop=stop_after_attempt(3),
        reraise=True,
    )
    try:
        return patiently(method, chunk, _CHUNK_SECONDS, _HEADERS)
    except grpc.RpcError as error:
        raise FedfireError(f"{error.details()!s:.200}") from None


def _is_over_the_limit(error: BaseException) -> bool:
    return isinstance(error, grpc.RpcError) and error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED


class _NameMonitor:
    """A watch on a host name, which calls ``changed`` when the resolver has a new answer.

    gRPC looks a name up at most every 30 seconds, and after failures backs off to two minutes.
    No option shortens that back-off.
    """

    def __init__(self, address: str, changed: Callable[[], None]) -> None:
        self._address = address
        self._changed = changed
        self._answer: set[str | int] = set()
        self._looking = threading.Lock()

    def check(self) -> None:
        """For after a failed call. It returns at once, as a lookup can take many seconds."""
        name = _host_name_in(self._address)
        if name and self._looking.acquire(blocking=False):
            threading.Thread(target=self._look_up, args=[name], daemon=True).start()

    def _look_up(self, name: str) -> None:
        before = self._answer
        self._answer = set()
        with suppress(OSError, UnicodeError):  # The latter for a name that DNS cannot hold.
            self._answer = {found[4][0] for found in socket.getaddrinfo(name, None)}
        if self._answer and self._answer != before:
            self._changed()
        time.sleep(_SECONDS_BETWEEN_LOOKUPS)
        self._looking.release()


def _host_name_in(address: str) -> str | None:
    """None for an IP address, and for a senseless one, which a peer may have advertised."""
    try:
        host = Address.parse(address).host
    except FedfireError:
        return None
    try:
        ip_address(host)
    except ValueError:
        return host
    return None
