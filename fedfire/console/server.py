"""Opens the console of a watch."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from starlette.types import ASGIApp

from fedfire.console.api.app import console_app
from fedfire.console.client import ADDRESS_FILE, LocalAccess
from fedfire.console.services import Services
from fedfire.core.http_server import HttpServer, listening_on
from fedfire.core.storage import write_record
from fedfire.watch.watcher import Watcher

log = logging.getLogger(__name__)


class OpenConsole(NamedTuple):
    """A console that is being served."""

    url: str
    services: Services


@contextmanager
def open_console(watcher: Watcher, config: Path | None) -> Iterator[OpenConsole | None]:
    """A trial on recordings, without a site's file, has none."""
    is_live = any(camera.is_live for camera in watcher.cameras.values())
    if not (watcher.site.console.enabled and (config or is_live)):
        yield None
        return

    with ExitStack() as stack:
        services = Services(watcher, config, stack)
        stack.enter_context(watcher.observing(services))
        server = _serve(console_app(services), watcher, stack)
        stack.callback(setattr, services, "is_closing", True)  # That ends the requests that wait.
        _leave_address(server, services)
        _announce(server, services)
        yield OpenConsole(server.url, services)


def _serve(app: ASGIApp, watcher: Watcher, stack: ExitStack) -> HttpServer:
    """Beside ``/health`` and ``/metrics``, unless it has an address of its own."""
    settings = watcher.site.console
    if not settings.listen:
        watcher.monitor.mount(app)
        return watcher.monitor.server
    listener = listening_on(settings.listen)
    proxies = [str(proxy) for proxy in settings.proxies]
    server = HttpServer(app, listener, proxies, settings.certificate, settings.key)
    return stack.enter_context(closing(server))


def _leave_address(server: HttpServer, services: Services) -> None:
    """For the commands on this machine."""
    file = services.folder / ADDRESS_FILE
    access = LocalAccess(
        url=server.url,
        token=services.sign_in.local_token,
        certificate=services.watcher.site.console.certificate,
    )
    services.disk.submit(file, partial(write_record, file, access))
    services.disk.flush(1)


def _announce(server: HttpServer, services: Services) -> None:
    log.info("The console is at %s", server.url)
    if services.sign_in.setup_code:
        log.info("It has no account yet; its setup code is in %s", services.sign_in.setup_file)
    if not (services.watcher.site.console.certificate or server.address.is_loopback):
        log.warning("The console has no TLS; give it a certificate, or put a proxy before it.")
