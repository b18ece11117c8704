"""The door of a federation's member."""

from fedfire.federation.members.bundle import Bundle
from fedfire.migrations import m001_private_modes
from fedfire.migrations.runner import migrate_if_possible


def migrate_bundle(bundle: Bundle) -> None:
    """Before a node or a server starts, while it holds its state folder ``exclusively``."""
    state = bundle.state_folder
    migrate_if_possible(state, [m001_private_modes.migration(bundle.path, [state.name])])
