"""``fedfire node`` and ``fedfire server``."""

import signal
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedfire.cli.options import Data, Routes, Trust, assignments, check_trust, site_data
from fedfire.core.errors import FedfireError

Listen = Annotated[str | None, Option(metavar="HOST:PORT", help="By default, the advertised port.")]


def node(
    bundle: Annotated[Path, Argument(help="This site's bundle. Its history is kept inside.")],
    data: Data = None,
    listen: Listen = None,
    peer: Routes = None,
    attack: Annotated[str | None, Option(help="For trials: make this node an attacker.")] = None,
    trust_coordinators: Trust = False,
    epsilon: Annotated[
        float | None, Option(help="This site's privacy budget, for all campaigns. It is kept.")
    ] = None,
    delta: Annotated[float | None, Option(help="Of that budget. 1e-5 by default.")] = None,
    private_rounds: Annotated[
        int | None, Option(help="How many rounds the budget lasts. 20 by default.")
    ] = None,
) -> None:
    """Run one site of a federation, until it is stopped."""
    from fedfire.federation.fixed.site_loop import run_fixed_node
    from fedfire.federation.members.bundle import DATA, Bundle
    from fedfire.federation.members.site import set_privacy_budget
    from fedfire.federation.rotation.daemon import run_node
    from fedfire.federation.state.charter import ADMIN, SERVER
    from fedfire.privacy.accounting import budget

    opened = Bundle(bundle)
    check_trust(opened.charter.link, trust_coordinators)
    if opened.name in (ADMIN, opened.charter.server and SERVER):
        raise FedfireError(f"{bundle} is the {opened.name}'s bundle; name a node's.")
    if opened.charter.server and listen:
        raise FedfireError("The node of a fixed server only calls out; leave out --listen.")
    # Once it has run, a disk that is not mounted must not cost the federation its vote.
    images = site_data(data or [bundle / DATA])
    absent = [folder for folder in images.folders if not folder.is_dir()]
    if absent and not opened.state_folder.exists():
        raise FedfireError(f"{absent[0]} is not a folder; name this site's images with --data.")
    if epsilon is not None:
        set_privacy_budget(opened, budget(epsilon, delta, private_rounds))
    elif (delta, private_rounds) != (None, None):
        raise FedfireError("--delta and --private-rounds belong to a budget; add --epsilon.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if opened.charter.server:
        run_fixed_node(opened, images, assignments(peer, "--peer"), attack)
    else:
        run_node(opened, images, listen, assignments(peer, "--peer"), attack)


def server(
    bundle: Annotated[Path, Argument(help="The server's bundle. The run is kept inside.")],
    listen: Listen = None,
) -> None:
    """Run the server of a fixed federation, until it is stopped or a run fails."""
    from fedfire.federation.fixed.server_loop import run_server
    from fedfire.federation.members.bundle import Bundle
    from fedfire.federation.state.charter import SERVER

    if not (opened := Bundle(bundle)).charter.server or opened.name != SERVER:
        raise FedfireError(
            f"{bundle} is not a server's bundle; `fedfire federation init --server` makes one."
        )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    run_server(opened, listen)
