"""The console as one ASGI app: its pages, which hold no data, and the API behind them."""

from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from fedfire.console.api import cameras, incidents, session, site, state
from fedfire.console.api.routing import identify, refusal
from fedfire.console.guard import Guard
from fedfire.console.services import Services

ROUTES = [own for subject in (state, cameras, incidents, site, session) for own in subject.ROUTES]


def console_app(services: Services) -> ASGIApp:
    app = Starlette(
        routes=ROUTES,
        exception_handlers={HTTPException: lambda _, error: refusal(error)},
    )
    app.state.services = services
    return Guard(app, lambda: services.watcher.site.console.hosts, partial(identify, services))
