"""A rotating federation under rules version 1 or 2 is founded anew, by its admin.

Where all bundles lie side by side, as in a local deployment, that needs no person.
"""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from fedfire.core.storage import exclusively, sync_folder, write_atomically
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.rotation.recovery import recover
from fedfire.migrations.m003_one_protocol import needs_refounding
from fedfire.migrations.runner import Backup, Migration
from fedfire.training.runs.folder import CHARTER

NAME = "004_refound_deployment"

log = logging.getLogger(__name__)


def migration(admin: Path, nodes: Sequence[Path]) -> Migration:
    return Migration(NAME, partial(_refound, admin, nodes))


def _refound(admin: Path, nodes: Sequence[Path], backup: Backup) -> None:
    # It appears whole or not at all, and holds the old charter too. A second attempt must hand
    # out the same files as the first, which some bundles may already have.
    recovery = backup.path / "recovery"
    if not recovery.exists() and not _needs_refounding(admin, nodes):
        return

    with ExitStack() as locks:
        for node in nodes:
            is_running = f"{node.name} still runs the earlier release; run `down` first."
            locks.enter_context(exclusively(Bundle(node).state_folder, is_running))
        if not recovery.exists():
            recover(Bundle(admin), recovery, lost=[], copies=nodes, routes={})

        charter_last = sorted(recovery.iterdir(), key=lambda file: file.name == CHARTER)
        for bundle in (*nodes, admin):
            for file in charter_last:
                write_atomically(bundle / file.name, file.read_bytes())
                sync_folder(bundle)
    log.info("The federation has been carried over to this release, with its members and model.")


def _needs_refounding(admin: Path, nodes: Sequence[Path]) -> bool:
    if Bundle(admin).charter.server:
        return False
    return any(needs_refounding(Bundle(node).block_store) for node in nodes)
