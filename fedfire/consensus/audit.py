"""Verifies all the history that a node has stored."""

from dataclasses import dataclass

from fedfire.consensus.block_store import Store
from fedfire.consensus.state import Ledger
from fedfire.consensus.state_sync import BrokenChainError


@dataclass(frozen=True)
class Audit:
    """Blocks up to ``first`` are vouched for by a quorum's votes; later ones were replayed."""

    first: int
    ledger: Ledger


def audit(store: Store) -> Audit:
    snapshots, blocks = store.heights("snapshots"), store.heights("blocks")
    first = 0 if 1 in blocks else min(snapshots, default=0)
    ledger, heads = store.base(first), {}
    for outcome in store.replay(ledger):
        ledger = outcome.ledger
        heads[ledger.height] = ledger.head
    if ledger.height < max([*blocks, *snapshots], default=0):
        raise BrokenChainError(f"Block {ledger.height + 1} is missing.")
    for height in snapshots:
        if height > first and store.base(height).head != heads[height]:
            raise BrokenChainError(f"The snapshot of block {height} is from another chain.")
    return Audit(first, ledger)
