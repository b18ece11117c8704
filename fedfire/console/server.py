"""Opens the console of a watch."""

import ipaddress
import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from starlette.types import ASGIApp

from fedfire.console.api.app import console_app
from fedfire.console.auth.accounts import write_private
from fedfire.console.client import ADDRESS_FILE, Address
from fedfire.console.services import Services
from fedfire.core.http_server import HttpServer, listening_on
from fedfire.watch.observer import Observer
from fedfire.watch.watcher import Watcher

log = logging.getLogger(__name__)


@contextmanager
def open_console(watcher: Watcher, config: Path | None) -> Iterator[tuple[str, Services] | None]:
    """Gives its address and its parts. A trial on recordings, without a site's file, has none."""
    is_live = any(camera.is_live for camera in watcher.cameras.values())
    if not (watcher.site.console.enabled and (config or is_live)):
        yield None
        return
    with ExitStack() as stack:
        services = Services(watcher, config, stack)
        watcher.observe_with(services)
        stack.callback(watcher.observe_with, Observer())
        server = _serve(console_app(services), watcher, stack)
        stack.callback(setattr, services, "is_closing", True)
        certificate, file = watcher.site.console.certificate, services.folder / ADDRESS_FILE
        own = Address(url=server.url, token=services.sign_in.local_token, certificate=certificate)
        services.disk.submit(file, partial(write_private, file, own))
        services.disk.flush(1)
        log.info("The console is at %s", server.url)
        if services.sign_in.setup_code:
            log.info("It has no account yet; its setup code is in %s", services.sign_in.setup_file)
        if not certificate and not ipaddress.ip_address(server.host).is_loopback:
            log.warning("The console has no TLS; give it a certificate, or put a proxy before it.")
        yield server.url, services


def _serve(app: ASGIApp, watcher: Watcher, stack: ExitStack) -> HttpServer:
    settings = watcher.site.console
    if not settings.listen:
        watcher.monitor.router.default = app
        return watcher.monitor.server
    listener, proxies = listening_on(settings.listen), [*map(str, settings.proxies)]
    server = HttpServer(app, listener, proxies, settings.certificate, settings.key)
    return stack.enter_context(closing(server))
