"""A node's history on disk, of bounded size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from google.protobuf.message import DecodeError

from fedfire.core.storage import sync_folder, write_atomically
from fedfire.federation.state.commits import (
    BrokenChainError,
    advance,
    as_light_block,
    header_of,
    sync_state,
)
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.chain import FederationState
from fedfire.federation.state.charter import Checkpoint, ValidatorSet
from fedfire.federation.state.signing import sha256
from fedfire.federation.state.state_machine import StateMachine, Transition

SNAPSHOT_EVERY = 16

Stored = TypeVar("Stored", wire.Commit, wire.Snapshot, wire.HardState, wire.Block)


@dataclass(frozen=True)
class BlockStore:
    """The last two snapshots, the blocks since the older, and the light blocks that vouch for them.

    A light block is the header and votes of a block that changed the validators or has a snapshot.
    """

    path: Path
    state_machine: StateMachine

    def load(self) -> FederationState:
        """Everything is verified again, so damage is found at the start."""
        federation = self.base(max(self.heights("snapshots"), default=0))
        for transition in self.replay(federation):
            federation = transition.federation
        return federation

    def base(self, height: int) -> FederationState:
        if not height:
            return self.state_machine.genesis()
        return sync_state(
            self.state_machine.domain, self.state_machine.genesis(), *self.proof(height)
        )

    def replay(self, federation: FederationState) -> Iterator[Transition]:
        for commit in self.commits_after(federation.height):
            yield (transition := advance(self.state_machine, federation, commit))
            federation = transition.federation

    def commits_after(self, height: int) -> Iterator[wire.Commit]:
        while commit := self._find(_file("blocks", height := height + 1), wire.Commit):
            yield commit

    def proof(self, height: int, after: int = 0) -> tuple[list[wire.Commit], wire.Snapshot]:
        """A snapshot, and the light blocks that lead to it."""
        leading = [at for at in self.heights("landmarks") if after < at <= height]
        light_blocks = [self._read(_file("landmarks", at), wire.Commit) for at in leading]
        return light_blocks, self._read(_file("snapshots", height), wire.Snapshot)

    def append(self, commit: wire.Commit, federation: FederationState, *, is_upgrade: bool) -> None:
        """An upgrade gets a snapshot, so that soon nobody needs the files from before it."""
        if commit.validators:
            self._write(_file("landmarks", federation.height), as_light_block(commit))
        self._write(_file("blocks", federation.height), commit)
        if is_upgrade or federation.height % SNAPSHOT_EVERY == 0:
            self.adopt([as_light_block(commit)], federation, keep_older=True)

    def adopt(
        self,
        light_blocks: Sequence[wire.Commit],
        federation: FederationState,
        *,
        keep_older: bool = False,
    ) -> None:
        for light_block in light_blocks:
            height = header_of(light_block).height
            self._write(_file("landmarks", height), light_block)
        self._write(_file("snapshots", federation.height), federation.snapshot)
        snapshots = [0, *self.heights("snapshots")]
        self._forget_before(snapshots[-2] if keep_older else federation.height)

    def checkpoint(self, height: int) -> Checkpoint | None:
        """The last change of validators up to a block."""
        for at in reversed(self.heights("landmarks")):
            commit = self._read(_file("landmarks", at), wire.Commit)
            if at <= height and sha256(commit.validators) == header_of(commit).validators:
                return Checkpoint(
                    federation=self.state_machine.domain.federation.hex(),
                    height=at,
                    head=sha256(commit.block.header).hex(),
                    validators=ValidatorSet.model_validate_json(commit.validators),
                )
        return None

    def hard_state(self) -> wire.HardState | None:
        return self._find("pledge", wire.HardState)

    def save_hard_state(self, hard_state: wire.HardState) -> None:
        self._write("pledge", hard_state)

    def locked_block(self) -> wire.Block | None:
        return self._find("locked", wire.Block)

    def save_locked_block(self, block: wire.Block) -> None:
        self._write("locked", block)

    def heights(self, kind: str) -> list[int]:
        return sorted(map(int, self._names(kind)))

    def _forget_before(self, oldest: int) -> None:
        for kind, last in (
            ("snapshots", oldest - 1),
            ("blocks", oldest),
            ("landmarks", oldest - 1),
        ):
            for path in (_file(kind, at) for at in self.heights(kind) if at <= last):
                if kind != "landmarks" or not self._read(path, wire.Commit).validators:
                    self._delete(path)

    def _write(self, name: str, message: Stored) -> None:
        self._store(name, message.SerializeToString())

    def _find(self, name: str, kind: type[Stored]) -> Stored | None:
        try:
            return self._read(name, kind)
        except FileNotFoundError:
            return None

    def _read(self, name: str, kind: type[Stored]) -> Stored:
        try:
            return kind.FromString(self._load(name))
        except DecodeError:
            raise BrokenChainError(f"{self.path / name} is damaged.") from None

    # All that touches the disk.

    def _load(self, name: str) -> bytes:
        return (self.path / name).read_bytes()

    def _store(self, name: str, content: bytes) -> None:
        write_atomically(self.path / name, content)
        sync_folder((self.path / name).parent)

    def _delete(self, name: str) -> None:
        (self.path / name).unlink()

    def _names(self, folder: str) -> list[str]:
        return [path.name for path in (self.path / folder).glob("[0-9]*")]


def _file(kind: str, height: int) -> str:
    return f"{kind}/{height:010}"
