"""Reads a chain with blocks of rules version 1 or 2, whose arithmetic this release lacks.

Rules version 3 computes and hashes as protocol 4 does, so its blocks need nothing from here.
"""

from fedfire.core.formatting import plural
from fedfire.federation.state.block_store import BLOCKS, SNAPSHOTS, BlockStore
from fedfire.federation.state.commits import (
    BrokenChainError,
    block_hash,
    header_of,
    linked,
    verified,
)
from fedfire.federation.state.federation_state import FederationState
from fedfire.federation.state.signing import sha256

FIRST_REPLAYABLE_RULES = 3


def rules_of(federation: FederationState) -> int:
    """The version under which the next block was made. It is stored where the protocol is now."""
    return federation.configuration.protocol


def is_replayable(federation: FederationState) -> bool:
    return rules_of(federation) >= FIRST_REPLAYABLE_RULES


def oldest_height(store: BlockStore) -> int:
    """Of the first state from which the store has every block."""
    if 1 in store.heights(BLOCKS):
        return 0
    return min(store.heights(SNAPSHOTS), default=0)


def newest_base(store: BlockStore) -> FederationState:
    return base(store, max(store.heights(SNAPSHOTS), default=0))


def base(store: BlockStore, height: int) -> FederationState:
    """As ``BlockStore.base``, for a snapshot of any version."""
    genesis = store.state_machine.genesis()
    if not height:
        return genesis

    # Version 1 hashed a snapshot just as it is stored, with the wording of its evictions.
    light_blocks, snapshot = store.proof(height)
    chain = list(verified(store.state_machine.domain, genesis.validators, 0, light_blocks))
    stored_digest = sha256(sha256(snapshot.control) + sha256(snapshot.state))
    if not chain or header_of(chain[-1]).state != stored_digest:
        return store.base(height)
    return FederationState.restore(
        genesis.charter, height, block_hash(chain[-1]), snapshot, store.path
    )


def audit(store: BlockStore) -> list[str]:
    """Verify all votes, links and snapshots, and say which results could not be checked."""
    oldest = base(store, oldest_height(store))
    commits = linked(store.commits_after(oldest.height), oldest.height, oldest.head)
    heads = {oldest.height: oldest.head}
    for commit in verified(store.state_machine.domain, oldest.validators, oldest.height, commits):
        heads[header_of(commit).height] = block_hash(commit)

    last = max(heads)
    if last < max(store.heights(BLOCKS) + store.heights(SNAPSHOTS)):
        raise BrokenChainError(f"Block {last + 1} is missing.")
    for height in store.heights(SNAPSHOTS):
        if height > oldest.height and base(store, height).head != heads[height]:
            raise BrokenChainError(f"The snapshot of block {height} is from another chain.")

    findings = [
        f"The votes and links of {plural(last - oldest.height, 'block')} are sound, "
        "back to the charter."
    ]
    unchecked_through = last
    newest = newest_base(store)
    if is_replayable(newest):
        unchecked_through = newest.height
        round_reached = store.load().state.round
        replayed = plural(last - newest.height, "block")
        findings.append(f"Replayed the last {replayed}, up to round {round_reached}.")
    findings.append(
        f"The results up to block {unchecked_through} are not checked: they began under rules "
        f"version {rules_of(oldest)}, which only fedfire 0.2.0 can replay."
    )
    return [*findings, f"Its head is {heads[last].hex()}"]
