"""Health and Prometheus metrics over HTTP."""

import json
import logging
import socket
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector
from prometheus_client.exposition import generate_latest

from fedfire.errors import FedfireError
from fedfire.watch.settings import DEFAULT_LISTEN
from fedfire.watch.status import WatchStatus

log = logging.getLogger(__name__)


class Monitor:
    """Only the default address gives way, to any free port, if another watch has it."""

    def __init__(self, listen: str | None, status: Callable[[], WatchStatus]) -> None:
        handler = _handler(status)
        try:
            self._server = _server(listen or DEFAULT_LISTEN, handler)
        except (OSError, ValueError, OverflowError):
            if listen:
                raise FedfireError(f"Cannot listen on {listen}; name a free HOST:PORT.") from None
            self._server = _server("127.0.0.1:0", handler)
        threading.Thread(target=self._server.serve_forever, args=[0.1], daemon=True).start()
        log.info("/health and /metrics are on %s port %d.", *self._server.server_address[:2])

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


def _server(address: str, handler: type[BaseHTTPRequestHandler]) -> ThreadingHTTPServer:
    host, port = address.rsplit(":", 1)

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    return Server((host.strip("[]") or "127.0.0.1", int(port)), handler)


def _handler(status: Callable[[], WatchStatus]) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            match self.path.partition("?")[0]:
                case "/health":
                    health = status().health()
                    code = HTTPStatus.OK if health["healthy"] else HTTPStatus.SERVICE_UNAVAILABLE
                    self._answer(code, "application/json", json.dumps(health).encode())
                case "/metrics":
                    ProcessCollector(registry=(registry := CollectorRegistry()))
                    registry.register(status())
                    self._answer(HTTPStatus.OK, CONTENT_TYPE_LATEST, generate_latest(registry))
                case _:
                    self.send_error(HTTPStatus.NOT_FOUND)

        def log_message(self, format: str, *args: object) -> None:
            """Scrapes would drown the log."""

        def _answer(self, status: HTTPStatus, kind: str, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    return Handler
