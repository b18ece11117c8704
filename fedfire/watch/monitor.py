"""Health and Prometheus metrics over HTTP."""

import json
import logging
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.exposition import generate_latest

from fedfire.errors import FedfireError
from fedfire.watch.model_registry import ActiveModel
from fedfire.watch.outbox import Outbox
from fedfire.watch.pipeline import CameraPipeline
from fedfire.watch.settings import DEFAULT_LISTEN

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class WatchStatus:
    pipelines: Sequence[CameraPipeline]
    outboxes: Sequence[Outbox]
    active_model: ActiveModel
    is_stalled: bool

    def health(self) -> dict[str, object]:
        return {
            "healthy": not self.is_stalled and all(own.camera_state.sees for own in self.pipelines),
            "model": self.active_model.detector.info.model_sha256,
            "cameras": {own.name: own.camera_state.model_dump() for own in self.pipelines},
            "undelivered": {outbox.name: len(outbox) for outbox in self.outboxes},
        }

    def collect(self) -> Iterator[Metric]:
        gauges: dict[tuple[str, str], Callable[[CameraPipeline], float]] = {
            ("camera_up", "Whether its frames are being scored."): lambda own: (
                own.camera_state.sees
            ),
            ("alarm", "Whether its alarm is on."): lambda own: own.camera_state.alarm,
            ("fire_probability", "Its last score; NaN during a fault."): lambda own: own.score,
            ("threshold", "The score that counts towards an alarm."): (
                lambda own: self.active_model.threshold(own.name, own.camera)
            ),
        }
        for (name, meaning), value in gauges.items():
            gauge = GaugeMetricFamily(f"fedfire_{name}", meaning, labels=["camera"])
            for own in self.pipelines:
                gauge.add_metric([own.name], value(own))
            yield gauge
        frames = CounterMetricFamily("fedfire_frames", "Frames scored.", labels=["camera"])
        for own in self.pipelines:
            frames.add_metric([own.name], own.frames)
        waiting = GaugeMetricFamily("fedfire_undelivered", "Events waiting.", labels=["output"])
        for outbox in self.outboxes:
            waiting.add_metric([outbox.name], len(outbox))
        model = {"sha256": self.active_model.detector.info.model_sha256}
        yield from (frames, waiting, InfoMetricFamily("fedfire_model", "The active model.", model))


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
