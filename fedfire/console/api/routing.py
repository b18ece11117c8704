"""Turns plain functions into routes that check who calls, read JSON and answer with it."""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from fedfire.console.auth.sign_in import Identity, SignInError, TooManyAttemptsError
from fedfire.console.history.records import Activity, NotFoundError
from fedfire.console.services import Services
from fedfire.core.errors import FedfireError, first_problem

Access: TypeAlias = Literal["anyone", "account", "person"]
Model = TypeVar("Model", bound=BaseModel)

MAX_BODY_BYTES, _BODY_SECONDS = 65536, 10


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


@dataclass(frozen=True)
class ApiCall:
    request: Request
    services: Services
    identity: Identity | None
    content: bytes

    @property
    def by(self) -> str:
        return self.identity.name if self.identity else "nobody"

    @property
    def camera(self) -> str:
        return self.services.actions.camera(self.request.path_params["camera"])

    def body(self, kind: type[Model]) -> Model:
        return kind.model_validate_json(self.content or b"{}")

    def query(self, kind: type[Model]) -> Model:
        return kind.model_validate({k: v for k, v in self.request.query_params.items() if v})

    def record(self, what: str, subject: str | None = None, detail: str | None = None) -> None:
        self.services.recorder.record(
            Activity(what=what, by=self.by, subject=subject, detail=detail)
        )


def route(line: str, answer: Callable[[ApiCall], object], access: Access = "account") -> Route:
    """``line`` is like "GET /state". A function that is not async gets a thread, and may wait."""

    async def endpoint(request: Request) -> Response:
        try:
            call = await _admitted(request, access)
            is_async = inspect.iscoroutinefunction(answer)
            result = await answer(call) if is_async else await run_in_threadpool(answer, call)  # type: ignore[misc]
        except (FedfireError, HTTPException, OSError, ValidationError) as error:
            return refusal(error)
        return result if isinstance(result, Response) else as_json(result)

    method, path = line.split()
    return Route(f"/api{path}", endpoint, methods=[method])


def as_json(value: object, status: int = 200) -> Response:
    return Response(to_json(value, inf_nan_mode="null"), status, media_type="application/json")


def refusal(error: Exception) -> Response:
    match error:
        case HTTPException():
            return as_json({"error": error.detail}, error.status_code)
        case ValidationError():
            return as_json({"error": f"In the request, {first_problem(error)}."}, 400)
        case OSError():
            return as_json({"error": f"{error.filename} cannot be used ({error.strerror})."}, 503)
        case TooManyAttemptsError():
            response = as_json({"error": str(error)}, 429)
            response.headers["Retry-After"] = str(error.seconds)
            return response
    statuses: dict[type, int] = {NotFoundError: 404, SignInError: 403}
    return as_json({"error": str(error)}, statuses.get(type(error), 400))


def cookie_name(request: Request) -> str:
    """Browsers share cookies between the ports of a host, where several watches may run."""
    return f"fedfire-{request.url.port or 0}"


def identify(services: Services, request: Request) -> Identity | None:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    cookie = request.cookies.get(cookie_name(request), "")
    return services.sign_in.identify(cookie, token if scheme.lower() == "bearer" else "")


async def _admitted(request: Request, access: Access) -> ApiCall:
    services: Services = request.app.state.services
    identity = identify(services, request)
    if access != "anyone" and not identity:
        raise HTTPException(401, "Sign in, or send a token.")
    if access == "person" and not (identity and identity.is_person):
        raise HTTPException(403, "A token cannot do this; sign in.")
    return ApiCall(request, services, identity, await _content(request))


async def _content(request: Request) -> bytes:
    content = b""
    if request.method in ("GET", "HEAD"):
        return content
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                if len(content := content + chunk) > MAX_BODY_BYTES:
                    raise HTTPException(413, f"A request has at most {MAX_BODY_BYTES} bytes.")
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The request did not arrive in time.") from None
    # No form of another site can send this type.
    if content and not request.headers.get("Content-Type", "").startswith("application/json"):
        raise HTTPException(415, "Send JSON, with Content-Type: application/json.")
    return content
