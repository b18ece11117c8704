"""The doors of a federation's member. Only the first writes anything."""

from collections.abc import Iterator

from fedfire.federation.members.bundle import DATA, Bundle
from fedfire.federation.state.federation_state import FederationState
from fedfire.migrations import (
    earlier_chains,
    earlier_rounds,
    m001_private_modes,
    m003_one_protocol,
    m005_one_backbone,
    m007_backbones_in_use,
)
from fedfire.migrations.runner import migrate, migrate_if_possible


def migrate_bundle(bundle: Bundle) -> None:
    """Before a node or a server starts, while it holds its state folder ``exclusively``."""
    is_fixed = bool(bundle.charter.server)  # First, as it refuses a newer release's bundle.

    private = [bundle.state_folder.name]
    if (bundle.path / DATA / "manifest.json").exists():  # Without one, it is the user's own folder.
        private.append(DATA)
    migrations = [
        m001_private_modes.migration(bundle.path, private),
        m005_one_backbone.migration(bundle.path, m005_one_backbone.IN_A_BUNDLE),
    ]
    if is_fixed:
        migrations.append(m007_backbones_in_use.migration(bundle))
    migrate_if_possible(bundle.state_folder, migrations)

    # A fixed server has always stored its whole state. A recovery begins another chain, so each
    # chain has a journal of its own.
    if not is_fixed:
        migrate(bundle.block_store.path, [m003_one_protocol.migration(bundle)])


def check_bundle(bundle: Bundle) -> None:
    """Raise what ``migrate_bundle`` would, if a person must act before this node can start."""
    if not bundle.charter.server:
        m003_one_protocol.refuse_earlier_rules(bundle)


def has_earlier_history(bundle: Bundle) -> bool:
    """Whether a node has stored blocks that this release cannot replay."""
    return m003_one_protocol.has_earlier_history(bundle.block_store)


def audit_earlier_history(bundle: Bundle) -> list[str]:
    """What can still be verified of such a history, and what cannot, in sentences."""
    return earlier_chains.audit(bundle.block_store)


def states_of_earlier_history(bundle: Bundle) -> Iterator[FederationState]:
    """The last few states of such a history, oldest first."""
    return earlier_rounds.rebuilt_states(bundle)
