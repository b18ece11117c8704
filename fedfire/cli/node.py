"""``fedfire node``."""

import signal
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedfire.cli.options import Routes, Trust, assignments, check_trust
from fedfire.errors import FedfireError


def node(
    bundle: Annotated[Path, Argument(help="This site's bundle. Its history is kept inside.")],
    data: Annotated[Path | None, Option(help="This site's labelled images, or a data set.")] = None,
    listen: Annotated[
        str | None, Option(metavar="HOST:PORT", help="By default, the advertised port.")
    ] = None,
    peer: Routes = None,
    attack: Annotated[str | None, Option(help="For trials: make this node an attacker.")] = None,
    trust_coordinators: Trust = False,
) -> None:
    """Run one site of a federation, until it is stopped."""
    from fedfire.node.bundle import ADMIN, DATA, Bundle
    from fedfire.node.process import run_node

    opened = Bundle(bundle)
    check_trust(opened.charter.link, trust_coordinators)
    if opened.name == ADMIN:
        raise FedfireError(f"{bundle} is the admin's bundle; name a node's.")
    if not (data := data or bundle / DATA).is_dir():
        raise FedfireError(f"{data} is not a folder; name this site's images with --data.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    run_node(opened, data, listen, assignments(peer, "--peer"), attack)
