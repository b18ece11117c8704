"""``fedfire federation request``, ``join`` and ``renew``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedfire.cli.options import AdminBundle, Patience, Routes, assignments, open_admin_client
from fedfire.cli.output import say
from fedfire.core.errors import FedfireError


def request(
    folder: Annotated[Path, Argument(help="Where this site's bundle will be.")],
    name: Annotated[str, Argument(help="The site's name.")],
) -> None:
    """At a site: make its own key, and a request for the admin to sign."""
    from fedfire.federation.members.joining import make_request

    say(f"Send {make_request(folder, name)} to the admin, for `init` or `join` with --request.")
    say(f"Then copy the files of the bundle that you get into {folder}")


def join(
    admin: AdminBundle,
    site: Annotated[str, Argument(metavar="NAME=HOST:PORT", help="With a server, just NAME.")],
    patience: Patience = 120,
    peer: Routes = None,
    request: Annotated[
        Path | None, Option(metavar="FILE.csr", help="The site has made its own key.")
    ] = None,
) -> None:
    """Add a site, with a bundle beside the admin's; or give a member a new address or key."""
    from fedfire.federation.members.joining import read_requests

    client = open_admin_client(admin, peer)
    server = client.bundle.charter.server
    if server:
        name = site
        address = server.address
    else:
        ((name, address),) = assignments([site], "The site").items()
    keys = read_requests([request] if request else [])
    if keys and name not in keys:
        raise FedfireError(f"{request} is for {next(iter(keys))!r}, not {name!r}; check the name.")

    bundle = client.join(name, address, keys.get(name), patience)
    where = "" if server else f" at {address}"
    say(f"{name} is a member{where}, and takes part once it is started.")
    say(f"Its bundle is {bundle.path}")


def renew(
    admin: AdminBundle,
    members: Annotated[
        list[Path], Argument(metavar="MEMBER...", help="Its node.crt, or its whole bundle.")
    ],
    host: Annotated[
        list[str] | None, Option(help="A further name or address of the server. Repeatable.")
    ] = None,
) -> None:
    """Replace certificates by new ones for the same keys. The federation need not be up."""
    from fedfire.federation.members import joining
    from fedfire.federation.members.bundle import CERTIFICATE, Bundle

    for member in members:
        path = member / CERTIFICATE if member.is_dir() else member
        name = joining.renew(Bundle(admin), path, host or [])
        say(f"Renewed {path}, of {name}.")
    say("Put each in its member's bundle, and restart the members one at a time.")
