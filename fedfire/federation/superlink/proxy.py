"""The server's one open port. Of the SuperLink's routes, it passes on only the Fleet API's."""

import logging
import re
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import httpx
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from fedfire.core.errors import FedfireError
from fedfire.federation.fixed.client import LARGEST_CALL, ROUTE
from fedfire.federation.members.bundle import CERTIFICATE, KEY, Bundle

_FLEET_CALL = re.compile("[a-z]+(-[a-z]+)*")
_PASSED_HEADERS = ("flwr-", "content-type", "accept")
_FRAMING = 2**16
_MAX_CONNECTIONS = 1000


class Proxy:
    """``superlink`` is its origin while one is running, and ``trust`` verifies it."""

    def __init__(
        self, bundle: Bundle, answer: Callable[[bytes], bytes], trust: ssl.SSLContext
    ) -> None:
        self._bundle, self._answer = bundle, answer
        self._client = httpx.AsyncClient(verify=trust, trust_env=False, timeout=60)
        self.superlink: str | None = None
        self.largest_update = 0

    @contextmanager
    def listening(self, address: str) -> Iterator[None]:
        routes = [
            Route("/v1/fleet/{call}", self._pass_on, methods=["POST"]),
            Route(ROUTE, self._call, methods=["POST"]),
        ]
        config = uvicorn.Config(
            Starlette(routes=routes),
            ssl_keyfile=self._bundle.path / KEY,
            ssl_certfile=self._bundle.path / CERTIFICATE,
            log_level=logging.ERROR,
            server_header=False,
            limit_concurrency=_MAX_CONNECTIONS,
            timeout_graceful_shutdown=2,
        )
        config.load()
        server = uvicorn.Server(config)
        with _bound(address) as listener:
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()
            try:
                yield
            finally:
                server.should_exit = True
                thread.join()

    async def _pass_on(self, request: Request) -> Response:
        """The path is made anew, so no spelling of it leads to another route."""
        if not _FLEET_CALL.fullmatch(call := request.path_params["call"]):
            raise HTTPException(404)
        content = await self._body(request, self.largest_update + _FRAMING)
        if not (superlink := self.superlink):
            raise HTTPException(503)
        headers = [(k, v) for k, v in request.headers.raw if _is_passed(k.decode("latin-1"))]
        try:
            reply = await self._client.post(
                f"{superlink}/v1/fleet/{call}", content=content, headers=headers
            )
        except httpx.HTTPError:
            raise HTTPException(503) from None
        passed = {key: value for key, value in reply.headers.items() if _is_passed(key)}
        return Response(reply.content, reply.status_code, passed)

    async def _call(self, request: Request) -> Response:
        try:
            return Response(
                await run_in_threadpool(self._answer, await self._body(request, LARGEST_CALL))
            )
        except FedfireError as error:
            raise HTTPException(403, str(error)) from None

    async def _body(self, request: Request, largest: int) -> bytes:
        content = bytearray()
        try:
            async for chunk in request.stream():
                content += chunk
                if len(content) > largest:
                    raise HTTPException(413)
        except ClientDisconnect:
            raise HTTPException(400) from None
        return bytes(content)


def _is_passed(header: str) -> bool:
    return header.lower().startswith(_PASSED_HEADERS)


def _bound(address: str) -> socket.socket:
    host, _, port = address.rpartition(":")
    family = socket.AF_INET6 if "[" in host else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]"), int(port)), family=family)
    except (OSError, ValueError, OverflowError):
        raise FedfireError(f"Cannot listen on {address}; free it, or pass --listen.") from None
