"""What every request to the console passes first, signed in or not."""

import asyncio
import ipaddress
import socket
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_BURST_SECONDS, _LONGEST_WAIT_SECONDS = 2, 1
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob: data:; object-src 'none'; base-uri 'none'; "
        "form-action 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Pacer:
    """Spreads requests out, since they share a process with scoring."""

    def __init__(self, a_second: int) -> None:
        self._gap, self._next_turn = 1 / a_second, 0.0

    def wait(self, now: float) -> float | None:
        """The seconds until a request's turn, or None if too many are before it."""
        turn = max(self._next_turn, now - _BURST_SECONDS) + self._gap
        if turn > now + _LONGEST_WAIT_SECONDS:
            return None
        self._next_turn = turn
        return max(0, turn - now)


class Guard:
    """Refuses other sites' requests. Strangers queue apart, so that they delay no account."""

    def __init__(
        self,
        app: ASGIApp,
        hosts: Callable[[], Collection[str]],
        identify: Callable[[Request], object | None],
    ) -> None:
        self._app, self._hosts, self._identify = app, hosts, identify
        self._accounts, self._strangers = Pacer(200), Pacer(50)
        own = socket.gethostname().lower()
        self._own_names = {"localhost", own, f"{own.partition('.')[0]}.local"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_protected(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = self._refusal(scope) or await self._in_turn(Request(scope))
        await answer(scope, receive, send_protected)

    async def _in_turn(self, request: Request) -> ASGIApp:
        pacer = self._accounts if self._identify(request) else self._strangers
        if (seconds := pacer.wait(time.monotonic())) is None:
            return JSONResponse({"error": "Too many requests."}, 429, {"Retry-After": "1"})
        await asyncio.sleep(seconds)
        return self._app

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        if not self._is_own_host(headers.get("Host", "")):
            reason = "The console does not answer to this name; add it to hosts under [console]."
            return JSONResponse({"error": reason}, 421)
        if scope["path"].startswith("/api/") and _is_from_another_site(headers):
            return JSONResponse({"error": "Requests from other sites are refused."}, 403)
        return None

    def _is_own_host(self, host: str) -> bool:
        """Against DNS rebinding, which needs a name that the attacker controls."""
        with suppress(ValueError):
            address = urlsplit(f"//{host}")
            name, _ = (address.hostname or "").removesuffix("."), address.port  # It checks it.
            if name in self._own_names or name in self._hosts():
                return True
            return bool(ipaddress.ip_address(name))
        return False


def _is_from_another_site(headers: Headers) -> bool:
    """Browsers send Sec-Fetch-Site only over TLS or to loopback, and Origin with every change."""
    if site := headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    origin = headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != headers.get("Host")
