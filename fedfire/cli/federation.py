"""``fedfire federation``: set one up, look at it, and give it commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from fedfire.cli.health import doctor, status
from fedfire.cli.joining import join, renew, request
from fedfire.cli.options import (
    AdminBundle,
    Assignments,
    Backbone,
    Config,
    From,
    Patience,
    Routes,
    Trust,
    Weights,
    assignments,
    check_trust,
    open_admin_client,
)
from fedfire.cli.output import say, suggest
from fedfire.cli.upgrade import recover, upgrade
from fedfire.core.errors import FedfireError, unknown
from fedfire.core.formatting import plural
from fedfire.rounds.participation import quorum

if TYPE_CHECKING:
    from fedfire.federation.admin.client import AdminClient

_FIRST_PORT = 7450
_LINKS = ("peer", "superlink")

NodeName = Annotated[str, Argument(metavar="NODE")]

app = Typer(help="Found a federation of real nodes, and manage it.", no_args_is_help=True)


@app.command()
def init(
    out: Annotated[
        Path, Argument(help="A new folder, for a bundle for each node and the admin's.")
    ],
    node: Annotated[
        list[str] | None,
        Option(metavar="NAME=HOST:PORT", help="A site; with --server, just NAME. Repeatable."),
    ] = None,
    nodes: Annotated[
        int, Option(min=1, max=100, help="Without --node: so many on this machine.")
    ] = 5,
    public_images: Annotated[
        Path | None,
        Option(help="Labelled images that may be shared: the reference set and the seeds."),
    ] = None,
    dataset: Annotated[
        Path | None, Option(help="For a trial: give each bundle its share of this.")
    ] = None,
    from_: From = None,
    config: Config = None,
    set_: Assignments = None,
    backbone: Backbone = None,
    weights: Weights = None,
    every_hours: Annotated[
        float | None, Option(min=0, help="Start campaigns on a schedule.")
    ] = None,
    link: Annotated[str, Option(help="peer, or superlink for the paper's way.")] = "peer",
    trust_coordinators: Trust = False,
    server: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Have a fixed server, which sites reach here.")
    ] = None,
    request: Annotated[
        list[Path] | None,
        Option(metavar="FILE.csr", help="A site has made its own key. Repeatable."),
    ] = None,
) -> None:
    """Write the bundles: keys, certificates, the roster, the experiment and the backbone."""
    from fedfire.federation.admin.provisioning import provision
    from fedfire.federation.members.joining import read_requests
    from fedfire.training.runs.fine_tuning import resolve_settings
    from fedfire.training.settings.experiment import read_settings

    if link not in _LINKS:
        raise unknown("link", link, _LINKS)
    check_trust(link, trust_coordinators)
    local = {f"node-{n}": f"127.0.0.1:{_FIRST_PORT + n}" for n in range(nodes)}
    if server and link != "peer":
        raise FedfireError("--link is for a rotating coordinator; leave it out with --server.")
    addresses = (
        dict.fromkeys(node or local, server) if server else assignments(node, "--node") or local
    )
    settings = resolve_settings(
        {"compression": "compact", "timeout": 60 if link == "peer" and not server else 300},
        read_settings(config) if config else {},
        assignments(set_, "--set"),
        {"nodes": len(addresses), "rotate": not server, "backbone": backbone, "weights": weights},
        {"from": from_},
    )
    provision(
        out,
        addresses,
        settings,
        public_images=public_images or settings.seed_images,
        dataset=dataset,
        link="peer" if link == "peer" else "superlink",
        every_seconds=every_hours and 3600 * every_hours,
        server=server,
        own_keys=read_requests(request or []),
    )
    count = len(addresses)
    say(f"Wrote {count} bundles and the admin's to {out}. Give each site its own, and no other.")
    if server:
        say(f"The server's is {out / 'server'}. Sites run the code that it sends, so guard it.")
    elif count < 4:
        say("Fewer than four sites tolerate no fault: if one is down or Byzantine, training stops.")
    else:
        say(f"Training goes on while {quorum(count)} of the {count} are up and honest.")
    if not (public_images or settings.seed_images or dataset):
        say(
            "Without --public-images there is no reference set to evict by, and there are no seeds."
            + " Sites lay synthetic flames into their frames, instead of real ones."
            * settings.composites
        )
    if server:
        suggest("server", out / "server")
    else:
        suggest("node", out / next(iter(addresses)), *(() if dataset else ("--data", "FOLDER")))


@app.command()
def start(
    admin: AdminBundle,
    wait: Annotated[bool, Option("--wait", help="Until the campaign has ended.")] = False,
    patience: Patience = 120,
    peer: Routes = None,
) -> None:
    """Start a campaign, once all nodes are ready or the patience has run out."""
    from fedfire.federation.admin.diagnosis import view

    client = open_admin_client(admin, peer)
    client.wait_until(
        lambda statuses: all(own and own.ready for own in statuses.values()), patience
    )
    if view(client.survey()).training:
        raise FedfireError("A campaign is on; wait for its end.")
    client.order("start", patience)
    say("The campaign has begun.")
    if wait:
        status(admin, peer, wait=True, patience=patience)


@app.command()
def revoke(
    admin: AdminBundle, node: NodeName, patience: Patience = 120, peer: Routes = None
) -> None:
    """Take a site out: its key is refused from the next block on."""
    _member_client(admin, node, peer).order("revoke", patience, node)
    say(f"{node} is no longer a member.")


@app.command()
def reinstate(
    admin: AdminBundle, node: NodeName, patience: Patience = 120, peer: Routes = None
) -> None:
    """Undo an eviction."""
    _member_client(admin, node, peer).order("reinstate", patience, node)
    say(f"{node} takes part from the next round.")


@app.command()
def audit(bundle: Annotated[Path, Argument(help="A node's bundle.")]) -> None:
    """Verify a node's stored history: votes, hashes, and every decision from its scores."""
    from fedfire.federation.members.bundle import Bundle
    from fedfire.federation.rotation.consensus.audit import audit

    if (opened := Bundle(bundle)).charter.server:
        raise FedfireError("A fixed server's rounds have no votes to verify; it is trusted.")
    result = audit(opened.block_store)
    federation = result.federation
    if result.first:
        say(f"The state after block {result.first} has a quorum's votes, back to the charter.")
    blocks = plural(federation.height - result.first, "block")
    say(f"Replayed {blocks}, up to round {federation.state.round}.")
    say(f"The history is sound. Its head is {federation.head.hex()}")


for command in (status, doctor, request, join, renew, upgrade, recover):
    app.command()(command)


def _member_client(bundle: Path, node: str, routes: list[str] | None) -> "AdminClient":
    from fedfire.federation.admin.diagnosis import view

    client = open_admin_client(bundle, routes)
    if node not in (members := view(client.survey()).standings):
        raise unknown("node", node, members)
    return client
