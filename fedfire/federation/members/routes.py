"""How a site's node reaches the others, kept so that commands and the console there do the same."""

from collections.abc import Mapping
from contextlib import suppress

from fedfire.core.errors import FedfireError
from fedfire.core.storage import Record, read_record, write_record
from fedfire.federation.members.bundle import Bundle

ROUTES_FILE = "state/routes.json"  # In the bundle.
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}


class SiteRoutes(Record):
    """``peers`` are the node's ``--peer``. ``local`` reaches the node from its own machine.

    Many routers do not forward from their own LAN, so its advertised address may not.
    """

    peers: dict[str, str] = {}
    local: str | None = None


def save_routes(bundle: Bundle, peers: Mapping[str, str], listening: str | None = None) -> None:
    host, _, port = (listening or "").rpartition(":")
    local = listening and f"{_LOOPBACK.get(host, host)}:{port}"
    with suppress(OSError):  # A full disk must not keep the node from answering.
        write_record(bundle.path / ROUTES_FILE, SiteRoutes(peers=dict(peers), local=local))


def saved_routes(bundle: Bundle) -> SiteRoutes:
    with suppress(FedfireError, OSError):  # The advertised addresses are still worth a try.
        return read_record(bundle.path / ROUTES_FILE, SiteRoutes)
    return SiteRoutes()
