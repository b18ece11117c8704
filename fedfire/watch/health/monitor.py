"""Health and Prometheus metrics over HTTP."""

import json
import logging
from collections.abc import Callable, Sequence

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector
from prometheus_client.exposition import generate_latest
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route, Router

from fedfire.core.errors import FedfireError
from fedfire.core.http_server import HttpServer, listening_on
from fedfire.watch.health.status import WatchStatus
from fedfire.watch.settings import DEFAULT_LISTEN

log = logging.getLogger(__name__)


class Monitor:
    """Only the default address gives way, to any free port, if another watch has it.

    Every other path goes to ``router.default``, which a console may replace.
    """

    def __init__(
        self, listen: str | None, proxies: Sequence[str], status: Callable[[], WatchStatus]
    ) -> None:
        try:
            listener = listening_on(listen or DEFAULT_LISTEN)
        except FedfireError:
            if listen:
                raise
            listener = listening_on("127.0.0.1:0")
        self._status = status
        routes = [Route("/health", self._health), Route("/metrics", self._metrics)]
        not_found = PlainTextResponse("Not Found", 404)
        self.router = Router(routes, redirect_slashes=False, default=not_found)
        self.server = server = HttpServer(self.router, listener, proxies)
        log.info("/health and /metrics are on %s port %d.", server.host, server.port)

    def close(self) -> None:
        self.server.close()

    async def _health(self, _: Request) -> Response:
        health = self._status().health()
        code = 200 if health["healthy"] else 503
        return Response(json.dumps(health), code, media_type="application/json")

    async def _metrics(self, _: Request) -> Response:
        ProcessCollector(registry=(registry := CollectorRegistry()))
        registry.register(self._status())
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
