"""Serves an ASGI app on a thread of its own, with a bound on what its clients can hold."""

import socket
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from fedfire.core.errors import FedfireError

MAX_CONNECTIONS = 128


class _Listener(socket.socket):
    """Hangs up on the oldest clients, so that idle ones cannot use up the cameras' descriptors."""

    _clients: Sequence[socket.socket] = ()

    def accept(self) -> tuple[socket.socket, Any]:
        client, address = super().accept()
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        clients = [*(own for own in self._clients if own.fileno() >= 0), client]
        for oldest in clients[:-MAX_CONNECTIONS]:
            with suppress(OSError):
                oldest.shutdown(socket.SHUT_RDWR)
        self._clients = clients[-MAX_CONNECTIONS:]
        return client, address


def listening_on(address: str) -> socket.socket:
    try:
        host, port = address.rsplit(":", 1)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        both = host == "[::]"
        place = (host.strip("[]") or "127.0.0.1", int(port))
        bound = socket.create_server(place, family=family, dualstack_ipv6=both)
    except (OSError, ValueError, OverflowError):
        raise FedfireError(f"Cannot listen on {address}; name a free HOST:PORT.") from None
    return _Listener(fileno=bound.detach())


class HttpServer:
    """With a ``certificate`` it speaks TLS. It believes the forwarding headers of ``proxies``."""

    def __init__(
        self,
        app: ASGIApp,
        listener: socket.socket,
        proxies: Sequence[str],
        certificate: Path | None = None,
        key: Path | None = None,
    ) -> None:
        self.host, self.port = listener.getsockname()[:2]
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
    def url(self) -> str:
        """As this machine reaches it."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"{self._scheme}://{f'[{host}]' if ':' in host else host}:{self.port}/"

    def close(self) -> None:
        self._server.should_exit = True
        self._thread.join(1)
