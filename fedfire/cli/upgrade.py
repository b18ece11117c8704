"""``fedfire federation upgrade`` and ``recover``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedfire.cli.options import (
    AdminBundle,
    Assignments,
    Backbone,
    Config,
    Patience,
    Routes,
    Weights,
    assignments,
    open_admin_client,
)
from fedfire.cli.output import say

_AFTERWARDS = {
    "continue": "Any campaign goes on.",
    "wait": "The next campaign starts from new weights.",
    "publish": "Every site gets the model as a new campaign, or trains on from it if one was on.",
    "train": "A new campaign has begun, from new weights.",
}


def upgrade(
    admin: AdminBundle,
    config: Config = None,
    set_: Assignments = None,
    public_images: Annotated[
        Path | None, Option(help="Labelled images for a new reference set and new seeds.")
    ] = None,
    model: Annotated[
        Path | None,
        Option("--from", help="starter, a run or a bundle: go on from this model."),
    ] = None,
    backbone: Backbone = None,
    weights: Weights = None,
    new_admin: Annotated[
        Path | None, Option(help="A new folder, for an admin's bundle that replaces this one.")
    ] = None,
    patience: Patience = 120,
    peer: Routes = None,
) -> None:
    """Change the settings, the public images, the model or the admin's key."""
    from fedfire.federation.admin.upgrade import Changes, public_key_of, successor_of, upgrade
    from fedfire.training.settings.experiment import read_settings

    client, successor = open_admin_client(admin, peer), None
    settings = (read_settings(config) if config else {}) | assignments(set_, "--set")
    settings |= {
        key: value for key, value in {"backbone": backbone, "weights": weights}.items() if value
    }
    if new_admin:
        successor = open_admin_client(successor_of(client.bundle, new_admin).path, peer)
    admin_key = public_key_of(successor.bundle) if successor else None
    changes = Changes(settings, public_images, model, admin_key)
    configuration, left_behind = upgrade(client, changes, patience, successor)
    say(f"Upgraded. {_AFTERWARDS[configuration.then]}")
    for reason in left_behind:
        say(f"Not following yet: {reason}.")
    if new_admin:
        say(f"The admin's bundle is now {new_admin}; the key in {admin} gives no more commands.")


def recover(
    admin: AdminBundle,
    out: Annotated[Path, Argument(help="A new folder, for the files that every bundle needs.")],
    lost: Annotated[
        list[str] | None, Option(metavar="NODE", help="A site that is gone for good. Repeatable.")
    ] = None,
    from_: Annotated[
        list[Path] | None,
        Option("--from", metavar="BUNDLE", help="Read this node's history, and ask no node."),
    ] = None,
    peer: Routes = None,
) -> None:
    """Go on from the last commit when a rotating federation has lost its quorum for good."""
    from fedfire.federation.members.bundle import Bundle
    from fedfire.federation.rotation.recovery import recover

    federation = recover(Bundle(admin), out, lost or [], from_ or [], assignments(peer, "--peer"))
    members = ", ".join(federation.validators.members)
    say(f"The federation goes on after round {federation.state.round}, with {members}.")
    say(f"Stop those nodes, copy {out}/* into their bundles and the admin's, and start them.")
