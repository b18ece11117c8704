"""Up to 0.2.0, a node replayed its blocks at each start, each under the rules version of its time.

A chain whose last snapshot is under version 3 goes on as it is. Its last state is stored, and any
history of earlier versions is set aside, so that the node never serves what no peer can replay.
Any other chain must be founded anew, which one node cannot do alone.
"""

from functools import partial

from fedfire.federation.members.bundle import Bundle
from fedfire.federation.state.block_store import BLOCKS, SNAPSHOTS, BlockStore, file_name
from fedfire.federation.state.protocol import OtherProtocolError
from fedfire.migrations.earlier_chains import (
    base,
    is_replayable,
    newest_base,
    oldest_height,
    rules_of,
)
from fedfire.migrations.runner import Backup, Migration, is_applied

NAME = "003_one_protocol"


class EarlierRulesError(OtherProtocolError):
    """A rotating federation that its admin has yet to carry over to this release."""

    def __init__(self, bundle: Bundle, rules: int) -> None:
        super().__init__(
            f"The history in {bundle.path} is under rules version {rules}, which this release "
            "cannot continue; stop all nodes, have the admin run `fedfire federation recover "
            "ADMIN OUT --from NODE` with a copy of one node's bundle, copy OUT/* into every "
            "bundle, and start them again."
        )


def migration(bundle: Bundle) -> Migration:
    return Migration(NAME, partial(_go_on, bundle))


def has_earlier_history(store: BlockStore) -> bool:
    """Whether any stored block or snapshot is of rules version 1 or 2."""
    if not _is_from_before(store):
        return False
    return not is_replayable(base(store, oldest_height(store)))


def needs_refounding(store: BlockStore) -> bool:
    return _is_from_before(store) and not is_replayable(newest_base(store))


def refuse_earlier_rules(bundle: Bundle) -> None:
    store = bundle.block_store
    if needs_refounding(store):
        raise EarlierRulesError(bundle, rules_of(newest_base(store)))


def _is_from_before(store: BlockStore) -> bool:
    """A charter cannot tell: it names its first version for ever, whatever made the blocks."""
    has_history = bool(store.heights(BLOCKS) or store.heights(SNAPSHOTS))
    return has_history and not is_applied(store.path, NAME)


def _go_on(bundle: Bundle, backup: Backup) -> None:
    store = bundle.block_store
    if not _is_from_before(store):
        return
    refuse_earlier_rules(bundle)

    federation = store.load()
    if federation.height not in store.heights(SNAPSHOTS):
        store.save_latest(federation)

    bases = [0, *store.heights(SNAPSHOTS)]
    first_kept = next(height for height in bases if is_replayable(base(store, height)))
    unwanted = [
        *(file_name(BLOCKS, at) for at in store.heights(BLOCKS) if at <= first_kept),
        *(file_name(SNAPSHOTS, at) for at in store.heights(SNAPSHOTS) if at < first_kept),
    ]
    for name in unwanted:
        backup.take(name, store.path / name)
