"""Setting up, signing in and signing out."""

import time
from collections.abc import Callable

from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from fedfire.console.api.routing import ApiCall, Body, as_json, cookie_name, route
from fedfire.console.auth.sign_in import SESSION_SECONDS, SignInError
from fedfire.console.history.records import Activity


class Credentials(Body):
    name: str
    password: str


class FirstAccount(Credentials):
    code: str


async def describe(call: ApiCall) -> Response:
    """A page asks this when it opens, which renews its session."""
    if call.identity and call.identity.is_person:
        return _signed_in(call, call.by, call.request.cookies[cookie_name(call.request)])
    return as_json({"name": None, "needs_setup": bool(call.services.sign_in.setup_code)})


async def set_up(call: ApiCall) -> Response:
    given = call.body(FirstAccount)
    return await _attempt(
        call, call.services.sign_in.set_up, given.code, given.name, given.password
    )


async def sign_in(call: ApiCall) -> Response:
    given = call.body(Credentials)
    return await _attempt(call, call.services.sign_in.check, given.name, given.password)


async def sign_out(call: ApiCall) -> Response:
    name = cookie_name(call.request)
    call.services.sign_in.close_session(call.request.cookies[name])
    call.record("signed out")
    (response := as_json({"name": None})).delete_cookie(name)
    return response


async def _attempt(call: ApiCall, check: Callable[..., str], *given: str) -> Response:
    """A refusal is recorded without the name that was typed, which may be a password."""
    attempts, record = call.services.sign_in.attempts, call.services.recorder.record
    address = (call.request.client.host if call.request.client else "unknown")[:50]
    attempts.begin(address, time.monotonic())
    try:
        name = await run_in_threadpool(check, *given)
    except SignInError:
        record(Activity(what="failed to sign in", by=address))
        raise
    attempts.forgive(address)
    record(Activity(what="signed in", by=name, detail=f"from {address}"))
    return _signed_in(call, name, None)


def _signed_in(call: ApiCall, name: str, cookie: str | None) -> Response:
    response = as_json({"name": name})
    response.set_cookie(
        cookie_name(call.request),
        call.services.sign_in.open_session(name, cookie),
        SESSION_SECONDS,
        secure=call.request.url.scheme == "https",
        httponly=True,
        samesite="strict",
    )
    return response


ROUTES = [
    route("GET /session", describe, "anyone"),
    route("POST /setup", set_up, "anyone"),
    route("POST /session", sign_in, "anyone"),
    route("DELETE /session", sign_out, "person"),
]
