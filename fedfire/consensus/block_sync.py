"""Brings a node that fell behind up to date: by blocks, or by a snapshot if those are gone."""

from collections.abc import Callable, Iterable, Iterator

from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.block_store import BlockStore
from fedfire.consensus.state import FederationState
from fedfire.consensus.state_sync import BrokenChainError

_PIECE = 2**16
_VECTORS_OF_THE_MODEL, _VECTORS_OF_A_MEMBER = 8, 4  # Twice what any defense keeps.


def largest_snapshot(federation: FederationState, newcomers: int) -> int:
    members = len(federation.validators.members) + newcomers
    vectors = _VECTORS_OF_THE_MODEL + _VECTORS_OF_A_MEMBER * members
    return vectors * federation.state.weights.nbytes + 2**24


def serve_history(store: BlockStore, after: int) -> Iterator[wire.Piece]:
    snapshot_height = max(store.heights("snapshots"), default=0)
    if after < snapshot_height and after + 1 not in store.heights("blocks"):
        light_blocks, snapshot = store.proof(snapshot_height, after)
        yield from (wire.Piece(landmark=light_block) for light_block in light_blocks)
        content, after = snapshot.SerializeToString(), snapshot_height
        for start in range(0, len(content), _PIECE):
            yield wire.Piece(snapshot=content[start : start + _PIECE])
        yield wire.Piece()
    yield from (wire.Piece(commit=commit) for commit in store.commits_after(after))


def take_history(
    pieces: Iterable[wire.Piece],
    most_bytes: int,
    sync_state: Callable[[list[wire.Commit], wire.Snapshot], None],
    advance: Callable[[wire.Commit], None],
) -> None:
    """An empty piece ends a snapshot. ``most_bytes`` bounds what is held before it is verified."""
    light_blocks, snapshot, held = [], bytearray(), 0
    for piece in pieces:
        part = piece.WhichOneof("part")
        if part == "commit":
            advance(piece.commit)
        elif (held := held + piece.ByteSize() + 1) > most_bytes:
            raise BrokenChainError("The snapshot is larger than any state can be.")
        elif part == "landmark":
            light_blocks.append(piece.landmark)
        elif part == "snapshot":
            snapshot += piece.snapshot
        else:
            sync_state(light_blocks, wire.Snapshot.FromString(bytes(snapshot)))
