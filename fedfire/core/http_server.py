"""Serves an ASGI app on a thread of its own, with a bound on what its clients can hold."""

import asyncio
import socket
import ssl
import threading
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from fedfire.core.address import Address
from fedfire.core.errors import FedfireError

MAX_CONNECTIONS = 128
_REMEDY = "name a free HOST:PORT"
_TLS_HANDSHAKE = b"\x16"  # The first byte of one.


class Listener(socket.socket):
    """A listening socket that hangs up on its oldest clients once it has too many.

    Otherwise idle clients could use up the descriptors that the cameras need.
    """

    max_clients = MAX_CONNECTIONS
    _clients: Sequence[socket.socket] = ()

    def accept(self) -> tuple[socket.socket, Any]:
        client, address = super().accept()
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        clients = [earlier for earlier in self._clients if earlier.fileno() >= 0]
        clients.append(client)
        for oldest in clients[: -self.max_clients]:
            with suppress(OSError):
                oldest.shutdown(socket.SHUT_RDWR)
        self._clients = clients[-self.max_clients :]
        return client, address

    def take_over(self, transport: asyncio.BaseTransport) -> socket.socket:
        """The connection without its transport. It keeps its place among the clients."""
        with closing(transport):
            original = transport.get_extra_info("socket")
            copy: socket.socket = original.dup()
            self._clients = [
                copy if client.fileno() == original.fileno() else client for client in self._clients
            ]
        return copy


class _TlsOrPlain(asyncio.Protocol):
    """A new connection, until its first byte says whether the client speaks TLS."""

    def __init__(
        self,
        listener: Listener,
        context: ssl.SSLContext,
        http_protocol: Callable[..., asyncio.Protocol],
        **arguments: object,
    ) -> None:
        self._listener = listener
        self._context = context
        self._http_protocol = partial(http_protocol, **arguments)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        """A transport would read the byte away, so the connection goes on without this one."""
        client = self._listener.take_over(transport)
        asyncio.get_running_loop().add_reader(client, self._on_first_byte, client)

    def _on_first_byte(self, client: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        loop.remove_reader(client)
        self._task = loop.create_task(self._hand_over(client))

    async def _hand_over(self, client: socket.socket) -> None:
        try:
            is_tls = client.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE
            await asyncio.get_running_loop().connect_accepted_socket(
                self._http_protocol, client, ssl=self._context if is_tls else None
            )
        except OSError:  # Such as a browser that does not trust the certificate yet.
            client.close()


def _bind(address: Address | str, remedy: str) -> socket.socket:
    """A plain listening socket. ``[::]`` takes IPv4 too."""
    try:
        place = Address.parse(str(address))
        return socket.create_server(
            (place.host, place.port),
            family=socket.AF_INET6 if place.is_ipv6 else socket.AF_INET,
            dualstack_ipv6=place.host == "::",
        )
    except (FedfireError, OSError, ValueError):
        raise FedfireError(f"Cannot listen on {address}; {remedy}.") from None


def listening_on(
    address: Address | str, remedy: str = _REMEDY, max_clients: int = MAX_CONNECTIONS
) -> Listener:
    """A listening socket that never holds more than ``max_clients``."""
    listener = Listener(fileno=_bind(address, remedy).detach())
    listener.max_clients = max_clients
    return listener


class HttpServer:
    """A running HTTP server.

    With a ``certificate`` it speaks TLS. It believes the forwarding headers of ``proxies``.
    """

    def __init__(
        self,
        app: ASGIApp,
        listener: Listener,
        proxies: Sequence[str] = (),
        certificate: Path | None = None,
        key: Path | None = None,
    ) -> None:
        self.host, self.port = listener.getsockname()[:2]
        self._listener = listener
        self._scheme = "https" if certificate else "http"
        config = uvicorn.Config(
            app,
            loop="asyncio",  # Others would not call the listener's `accept`.
            http="h11",  # It limits the size of headers.
            ws="none",
            lifespan="off",
            interface="asgi3",
            backlog=MAX_CONNECTIONS // 2,
            log_config=None,
            log_level="error",
            access_log=False,
            server_header=False,
            forwarded_allow_ips=[*proxies],
            ssl_certfile=certificate,
            ssl_keyfile=key,
            ssl_keyfile_password="-",  # Or OpenSSL would wait for one at the terminal.
        )
        try:
            config.load()
        except OSError:
            listener.close()
            raise FedfireError(
                f"{certificate} and its key cannot be used; name PEM files without a passphrase."
            ) from None
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=[[listener]], name="http", daemon=True
        )
        self._thread.start()

    @property
    def address(self) -> Address:
        return Address(self.host, self.port)

    @property
    def url(self) -> str:
        """As this machine reaches it."""
        return f"{self._scheme}://{self.address.from_this_machine()}/"

    def offer_tls(self, certificate: Path) -> None:
        """From now on it speaks TLS too, on the same port. The file also holds the key."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        config: Any = self._server.config
        http_protocol = config.http_protocol_class
        config.http_protocol_class = partial(_TlsOrPlain, self._listener, context, http_protocol)
        self._scheme = "https"

    def close(self) -> None:
        self._server.should_exit = True
        self._thread.join(1)
