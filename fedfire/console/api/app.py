"""The console as one ASGI app: its pages, which hold no data, and the API behind them."""

from functools import partial
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from fedfire.console.api import cameras, incidents, session, site, state
from fedfire.console.api.routing import identify, refusal
from fedfire.console.auth.guard import Guard
from fedfire.console.services import Services

_PAGES = Path(__file__).parents[1] / "static"
ROUTES = [own for subject in (state, cameras, incidents, site, session) for own in subject.ROUTES]


def console_app(services: Services) -> ASGIApp:
    app = Starlette(
        routes=[*ROUTES, Mount("/", StaticFiles(directory=_PAGES, html=True))],
        exception_handlers={HTTPException: lambda _, error: refusal(error)},
    )
    app.state.services = services
    return Guard(app, lambda: services.watcher.site.console.hosts, partial(identify, services))
