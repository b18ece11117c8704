"""Verifies all the history that a node has stored."""

from dataclasses import dataclass

from fedfire.federation.state.block_store import BLOCKS, SNAPSHOTS, BlockStore
from fedfire.federation.state.commits import BrokenChainError
from fedfire.federation.state.federation_state import FederationState


@dataclass(frozen=True)
class Audit:
    """The extent of a sound history, and the state at its end.

    Blocks up to ``first`` are vouched for by a quorum's votes; later ones were replayed.
    """

    first: int
    federation: FederationState


def audit(store: BlockStore) -> Audit:
    store.load()  # It tells a state of a newer protocol from a damaged one.
    snapshots = store.heights(SNAPSHOTS)
    blocks = store.heights(BLOCKS)
    first = 0 if 1 in blocks else min(snapshots, default=0)

    federation = store.base(first)
    heads = {}
    for transition in store.replay(federation):
        federation = transition.federation
        heads[federation.height] = federation.head

    if federation.height < max([*blocks, *snapshots], default=0):
        raise BrokenChainError(f"Block {federation.height + 1} is missing.")
    for height in snapshots:
        if height > first and store.base(height).head != heads[height]:
            raise BrokenChainError(f"The snapshot of block {height} is from another chain.")
    return Audit(first, federation)
