"""Brings a node that fell behind up to date: by blocks, or by a snapshot if those are gone."""

from collections.abc import Iterator

from google.protobuf.message import DecodeError

from fedfire.federation.state.block_store import BlockStore
from fedfire.federation.rotation.consensus.replica import Replica
from fedfire.federation.state.commits import BrokenChainError, header_of, verified
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.charter import Checkpoint
from fedfire.federation.state.signing import sha256

NEWCOMERS = 8  # Limits on size leave room for so many more members.
_PIECE = 2**16
_VECTORS_OF_THE_MODEL, _VECTORS_OF_A_MEMBER = 8, 4  # Twice what any defense keeps.
_MIN_ROOM = 2**28  # An upgrade that this node has missed may have brought a larger model.


def serve_history(store: BlockStore, after: int) -> Iterator[wire.Piece]:
    snapshot_height = max(store.heights("snapshots"), default=0)
    if after < snapshot_height and after + 1 not in store.heights("blocks"):
        light_blocks, snapshot = store.proof(snapshot_height, after)
        yield from (wire.Piece(light_block=light_block) for light_block in light_blocks)
        content, after = snapshot.SerializeToString(), snapshot_height
        for start in range(0, len(content), _PIECE):
            yield wire.Piece(snapshot=content[start : start + _PIECE])
        yield wire.Piece()
    yield from (wire.Piece(commit=commit) for commit in store.commits_after(after))


class Download:
    """Takes one peer's history, piece by piece. An empty piece ends a snapshot.

    A node that is behind its checkpoint takes nothing until the history has reached that, since
    keys that were retired before it could sign another past.
    """

    def __init__(self, replica: Replica) -> None:
        self._replica, federation = replica, replica.federation
        self._light_blocks: list[wire.Commit] = []
        self._snapshot, self._has_snapshot = bytearray(), False
        self._commits: list[wire.Commit] = []
        self._tip = federation.head
        members = len(replica.validators.members) + NEWCOMERS
        vectors = _VECTORS_OF_THE_MODEL + _VECTORS_OF_A_MEMBER * members
        self._room = max(_MIN_ROOM, vectors * federation.state.weights.nbytes)

    def take(self, piece: wire.Piece) -> None:
        self._room -= piece.ByteSize() + 2**10
        if self._room < 0:
            raise BrokenChainError("The history is larger than any state can be.")
        try:
            self._take(piece)
        except (DecodeError, ValueError):
            raise BrokenChainError("The history cannot be decoded.") from None

    def _take(self, piece: wire.Piece) -> None:
        part, checkpoint = piece.WhichOneof("part"), self._replica.checkpoint_ahead
        if part == "commit":
            if checkpoint and header_of(piece.commit).parent != self._tip:
                raise BrokenChainError("The blocks do not follow each other.")
            self._commits.append(last := piece.commit)
        elif self._has_snapshot or self._commits:
            raise BrokenChainError("The history is out of order.")
        elif part == "light_block":
            return self._light_blocks.append(piece.light_block)
        elif part == "snapshot":
            return self._snapshot.extend(piece.snapshot)
        elif self._light_blocks:
            self._has_snapshot, last = True, self._light_blocks[-1]
        else:
            raise BrokenChainError("No block vouches for the snapshot.")
        self._tip = sha256(last.block.header)
        if not checkpoint or self._reaches(checkpoint, header_of(last).height):
            self._adopt()
        return None

    def _reaches(self, checkpoint: Checkpoint, height: int) -> bool:
        if height < checkpoint.height:
            return False
        later = [c for c in self._light_blocks if header_of(c).height > checkpoint.height]
        if later and not self._commits:
            domain = self._replica.state_machine.domain
            return bool(list(verified(domain, checkpoint.validators, checkpoint.height, later)))
        if self._tip.hex() != checkpoint.head:
            raise BrokenChainError("The history goes around this node's checkpoint.")
        return True

    def _adopt(self) -> None:
        if self._has_snapshot:
            snapshot = wire.Snapshot.FromString(bytes(self._snapshot))
            self._replica.sync_state(self._light_blocks, snapshot)
        for commit in self._commits:
            self._replica.catch_up(commit)
            self._room += commit.ByteSize()
        self._light_blocks, self._commits = [], []
        self._snapshot, self._has_snapshot = bytearray(), False
