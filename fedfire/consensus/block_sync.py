"""Brings a node that fell behind up to date: by blocks, or by a snapshot if those are gone."""

from collections.abc import Iterator

from google.protobuf.message import DecodeError

from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.block_store import BlockStore
from fedfire.consensus.replica import Replica
from fedfire.consensus.state_sync import BrokenChainError

NEWCOMERS = 8  # Limits on size leave room for so many more members.
_PIECE = 2**16
_VECTORS_OF_THE_MODEL, _VECTORS_OF_A_MEMBER = 8, 4  # Twice what any defense keeps.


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


class Download:
    """Takes one peer's history, piece by piece. An empty piece ends a snapshot."""

    def __init__(self, replica: Replica) -> None:
        self._replica, federation = replica, replica.federation
        self._light_blocks: list[wire.Commit] = []
        self._snapshot = bytearray()
        members = len(federation.validators.members) + NEWCOMERS
        vectors = _VECTORS_OF_THE_MODEL + _VECTORS_OF_A_MEMBER * members
        self._room = vectors * federation.state.weights.nbytes + 2**24  # Before it is verified.

    def take(self, piece: wire.Piece) -> None:
        try:
            self._take(piece)
        except (DecodeError, ValueError):
            raise BrokenChainError("The history cannot be decoded.") from None

    def _take(self, piece: wire.Piece) -> None:
        if (part := piece.WhichOneof("part")) == "commit":
            return self._replica.catch_up(piece.commit)
        self._room -= piece.ByteSize() + 1
        if self._room < 0:
            raise BrokenChainError("The snapshot is larger than any state can be.")
        if part == "landmark":
            self._light_blocks.append(piece.landmark)
        elif part == "snapshot":
            self._snapshot += piece.snapshot
        else:
            snapshot = wire.Snapshot.FromString(bytes(self._snapshot))
            self._replica.sync_state(self._light_blocks, snapshot)
        return None
