"""Brings a node that fell behind up to date: by blocks, or by a snapshot if those are gone."""

from collections.abc import Iterator

from google.protobuf.message import DecodeError

from fedfire.federation.rotation.consensus.replica import Replica
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.block_store import BLOCKS, SNAPSHOTS, BlockStore
from fedfire.federation.state.charter import Checkpoint
from fedfire.federation.state.commits import BrokenChainError, block_hash, header_of, verified

NEWCOMERS = 8  # Limits on size leave room for so many more members.

_SNAPSHOT_PIECE_BYTES = 2**16
_PIECE_OVERHEAD_BYTES = 2**10  # So that a flood of empty pieces ends too.
# Twice what any defense keeps.
_VECTORS_OF_THE_MODEL = 8
_VECTORS_OF_A_MEMBER = 4
_MIN_ROOM_BYTES = 2**28  # An upgrade that this node has missed may have brought a larger model.


def serve_history(store: BlockStore, after: int) -> Iterator[wire.Piece]:
    """The blocks after a height. If the first is gone, the last snapshot and the blocks since."""
    snapshot_height = max(store.heights(SNAPSHOTS), default=0)
    if after < snapshot_height and after + 1 not in store.heights(BLOCKS):
        light_blocks, snapshot = store.proof(snapshot_height, after)
        for light_block in light_blocks:
            yield wire.Piece(light_block=light_block)
        content = snapshot.SerializeToString()
        for start in range(0, len(content), _SNAPSHOT_PIECE_BYTES):
            yield wire.Piece(snapshot=content[start : start + _SNAPSHOT_PIECE_BYTES])
        yield wire.Piece()
        after = snapshot_height

    for commit in store.commits_after(after):
        yield wire.Piece(commit=commit)


class Download:
    """One peer's history, which a replica takes over piece by piece.

    An empty piece ends a snapshot. A node that is behind its checkpoint takes nothing until the
    history has reached that, since keys that were retired before it could sign another past.
    """

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._light_blocks: list[wire.Commit] = []
        self._snapshot = bytearray()
        self._has_snapshot = False
        self._commits: list[wire.Commit] = []
        self._head = replica.federation.head

        members = len(replica.validators.members) + NEWCOMERS
        vectors = _VECTORS_OF_THE_MODEL + _VECTORS_OF_A_MEMBER * members
        self._room = max(_MIN_ROOM_BYTES, vectors * replica.federation.state.weights.nbytes)

    def take(self, piece: wire.Piece) -> None:
        self._room -= piece.ByteSize() + _PIECE_OVERHEAD_BYTES
        if self._room < 0:
            raise BrokenChainError("The history is larger than any state can be.")
        try:
            self._take(piece)
        except (DecodeError, ValueError):
            raise BrokenChainError("The history cannot be decoded.") from None

    def _take(self, piece: wire.Piece) -> None:
        part = piece.WhichOneof("part")
        if part == "commit":
            self._take_commit(piece.commit)
        elif self._has_snapshot or self._commits:
            raise BrokenChainError("The history is out of order.")
        elif part == "light_block":
            self._light_blocks.append(piece.light_block)
        elif part == "snapshot":
            self._snapshot.extend(piece.snapshot)
        else:
            self._end_snapshot()

    def _take_commit(self, commit: wire.Commit) -> None:
        if self._replica.checkpoint_ahead and header_of(commit).parent != self._head:
            raise BrokenChainError("The blocks do not follow each other.")
        self._commits.append(commit)
        self._arrive_at(commit)

    def _end_snapshot(self) -> None:
        if not self._light_blocks:
            raise BrokenChainError("No block vouches for the snapshot.")
        self._has_snapshot = True
        self._arrive_at(self._light_blocks[-1])

    def _arrive_at(self, commit: wire.Commit) -> None:
        self._head = block_hash(commit)
        checkpoint = self._replica.checkpoint_ahead
        if not checkpoint or self._reaches(checkpoint, header_of(commit).height):
            self._adopt()

    def _reaches(self, checkpoint: Checkpoint, height: int) -> bool:
        if height < checkpoint.height:
            return False
        later = [
            light_block
            for light_block in self._light_blocks
            if header_of(light_block).height > checkpoint.height
        ]
        if later and not self._commits:
            domain = self._replica.state_machine.domain
            return bool(list(verified(domain, checkpoint.validators, checkpoint.height, later)))
        if self._head.hex() != checkpoint.head:
            raise BrokenChainError("The history goes around this node's checkpoint.")
        return True

    def _adopt(self) -> None:
        if self._has_snapshot:
            snapshot = wire.Snapshot.FromString(bytes(self._snapshot))
            self._replica.sync_state(self._light_blocks, snapshot)
        for commit in self._commits:
            self._replica.catch_up(commit)
            self._room += commit.ByteSize()

        self._light_blocks = []
        self._snapshot = bytearray()
        self._has_snapshot = False
        self._commits = []
