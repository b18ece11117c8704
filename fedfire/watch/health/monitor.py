"""/health and /metrics over HTTP."""

import json
import logging
from collections.abc import Callable, Sequence

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector
from prometheus_client.exposition import generate_latest
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp

from fedfire.core.errors import FedfireError
from fedfire.core.http_server import HttpServer, Listener, listening_on
from fedfire.watch.health.status import WatchStatus
from fedfire.watch.settings import DEFAULT_LISTEN

log = logging.getLogger(__name__)


class Monitor:
    """The HTTP server that gives a watch's status to monitoring programs."""

    def __init__(
        self, listen: str | None, proxies: Sequence[str], status: Callable[[], WatchStatus]
    ) -> None:
        self._status = status
        routes = [Route("/health", self._health), Route("/metrics", self._metrics)]
        not_found = PlainTextResponse("Not Found", 404)
        self._router = Router(routes, redirect_slashes=False, default=not_found)
        self.server = HttpServer(self._router, _listener(listen), proxies)
        log.info("/health and /metrics are on %s port %d.", self.server.host, self.server.port)

    def mount(self, app: ASGIApp) -> None:
        """Lets that app, which is the console, answer every other path."""
        self._router.default = app

    def close(self) -> None:
        self.server.close()

    async def _health(self, _: Request) -> Response:
        health = self._status().health()
        status_code = 200 if health["healthy"] else 503
        return Response(json.dumps(health), status_code, media_type="application/json")

    async def _metrics(self, _: Request) -> Response:
        collectors = CollectorRegistry()
        ProcessCollector(registry=collectors)
        collectors.register(self._status())
        return Response(generate_latest(collectors), media_type=CONTENT_TYPE_LATEST)


def _listener(listen: str | None) -> Listener:
    """Only the default address gives way, to any free port, if another watch has it."""
    if listen:
        return listening_on(listen)
    try:
        return listening_on(DEFAULT_LISTEN)
    except FedfireError:
        return listening_on("127.0.0.1:0")
