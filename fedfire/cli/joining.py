"""``fedfire join``, and ``fedfire federation invite``, ``request``, ``join`` and ``renew``."""

import os
import pwd
import sys
import termios
import tty
from contextlib import suppress
from datetime import datetime
from itertools import accumulate, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from fedfire.cli.options import AdminBundle, Patience, Routes, assignments, open_admin_client
from fedfire.cli.output import say, suggest
from fedfire.cli.watch import SITE_FILE
from fedfire.core.errors import FedfireError

if TYPE_CHECKING:
    from fedfire.federation.members.invitation import Invitation

_USUAL_DAYS = 7
_MAX_DAYS = 90


def invite(
    admin: AdminBundle,
    site: Annotated[
        str, Argument(metavar="NAME", help="Under rotation, a new site is NAME=HOST:PORT.")
    ],
    days: Annotated[float, Option(help="For how long it is valid.")] = _USUAL_DAYS,
    peer: Routes = None,
) -> None:
    """Print one line with which a site joins. It works once, and this bundle need not stay on."""
    from fedfire.federation.admin.diagnosis import explain_strangers
    from fedfire.federation.members import invitation

    if not 0 < days <= _MAX_DAYS:
        raise FedfireError(f"--days must be above 0, and at most {_MAX_DAYS}; correct it.")
    client = open_admin_client(admin, peer)
    client.bundle.require_admin()
    name, _, address = site.partition("=")
    if not client.bundle.charter.server:
        client.survey()  # The bundle learns who the members are by now, if they answer.
    elif address:
        raise FedfireError(f"The sites of a server only call out; invite just {name}.")

    made = invitation.invite(client.bundle, name, address, days * 24 * 3600)
    say(made.line())
    echo(
        f"Send that line to {name} by a way that you trust: whoever has it can join as {name}, "
        f"once, until {datetime.fromtimestamp(made.terms.expires):%Y-%m-%d %H:%M}. There, paste "
        "it into the console's Federation page, or into `fedfire join --config site.toml`.",
        err=True,
    )
    if client.strangers:
        echo(explain_strangers(client.strangers), err=True)


def join_by_invitation(
    config: Annotated[Path, SITE_FILE],
    invitation: Annotated[
        list[str] | None,
        Argument(
            metavar="[INVITATION]",
            help="The line that the admin has sent. Better leave it out, since other users and "
            "sudo's log see arguments: it is then asked for, or read from standard input.",
        ),
    ] = None,
) -> None:
    """Join a federation. The site's watch then runs its node, without a restart."""
    from fedfire.console.joining import join_site, what_leaves
    from fedfire.core.storage import is_in_use
    from fedfire.federation.members.invitation import Invitation
    from fedfire.watch.settings_file import node_of, state_of

    if not config.is_file():
        raise FedfireError(f"{config} is no file; name the TOML file that the site's watch reads.")
    state = state_of(config)
    settings = node_of(config)
    parsed = Invitation.parse("".join(invitation)) if invitation else _read_invitation()
    _become_owner_of(state if state.exists() else config)

    say(join_site(parsed, state, settings))
    say()
    for sentence in what_leaves(parsed):
        say(f"- {sentence}")
    if not is_in_use(state):
        suggest("watch", "--config", config)


def _read_invitation() -> "Invitation":
    from fedfire.federation.members.invitation import Invitation

    if not sys.stdin.isatty():
        return Invitation.parse(sys.stdin.read())

    modes = termios.tcgetattr(sys.stdin)
    text = ""
    try:
        tty.setcbreak(sys.stdin, termios.TCSANOW)  # Otherwise it cuts a long line short.
        echo("Paste the invitation, which is not shown, and press Enter twice.", err=True)
        for text in accumulate(takewhile(str.strip, sys.stdin)):  # A mail may have broken the line.
            with suppress(FedfireError):
                return Invitation.parse(text)
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, modes)
    return Invitation.parse(text)


def _become_owner_of(path: Path) -> None:
    """Under sudo, the files would be root's, and the watch could not read them."""
    owner = path.stat()
    if os.geteuid() != 0 or owner.st_uid == 0:
        return
    with suppress(KeyError):  # For its cache.
        os.environ["HOME"] = pwd.getpwuid(owner.st_uid).pw_dir
    os.setgroups([])
    os.setgid(owner.st_gid)
    os.setuid(owner.st_uid)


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
