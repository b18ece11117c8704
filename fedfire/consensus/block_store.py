"""A node's history on disk, of bounded size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from google.protobuf.message import DecodeError

from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.state import Ledger
from fedfire.consensus.state_machine import Outcome, Rulebook
from fedfire.consensus.state_sync import BrokenChainError, advance, as_landmark, leap
from fedfire.storage import sync_folder, write_atomically

SNAPSHOT_EVERY = 16

Stored = TypeVar("Stored", wire.Commit, wire.Snapshot, wire.Pledge, wire.Block)


@dataclass(frozen=True)
class Store:
    """The last two snapshots, the blocks since the older, and the landmarks that vouch for them.

    A landmark is the header and votes of a block that changed the electorate or has a snapshot.
    """

    path: Path
    rules: Rulebook

    def load(self) -> Ledger:
        """Everything is verified again, so damage is found at the start."""
        ledger = self.base(max(self.heights("snapshots"), default=0))
        for outcome in self.replay(ledger):
            ledger = outcome.ledger
        return ledger

    def base(self, height: int) -> Ledger:
        if not height:
            return self.rules.genesis()
        return leap(self.rules.notary, self.rules.genesis(), *self.proof(height))

    def replay(self, ledger: Ledger) -> Iterator[Outcome]:
        for commit in self.commits_after(ledger.height):
            yield (outcome := advance(self.rules, ledger, commit))
            ledger = outcome.ledger

    def commits_after(self, height: int) -> Iterator[wire.Commit]:
        while (path := self._file("blocks", height := height + 1)).exists():
            yield _read(path, wire.Commit)

    def proof(self, height: int, after: int = 0) -> tuple[list[wire.Commit], wire.Snapshot]:
        """A snapshot, and the landmarks that lead to it."""
        leading = [at for at in self.heights("landmarks") if after < at <= height]
        landmarks = [_read(self._file("landmarks", at), wire.Commit) for at in leading]
        return landmarks, _read(self._file("snapshots", height), wire.Snapshot)

    def append(self, commit: wire.Commit, ledger: Ledger) -> None:
        if commit.electorate:
            self._write(self._file("landmarks", ledger.height), as_landmark(commit))
        self._write(self._file("blocks", ledger.height), commit)
        if ledger.height % SNAPSHOT_EVERY == 0:
            self.adopt([as_landmark(commit)], ledger, keep_older=True)

    def adopt(
        self, landmarks: Sequence[wire.Commit], ledger: Ledger, *, keep_older: bool = False
    ) -> None:
        for landmark in landmarks:
            height = wire.Header.FromString(landmark.block.header).height
            self._write(self._file("landmarks", height), landmark)
        self._write(self._file("snapshots", ledger.height), ledger.snapshot)
        snapshots = [0, *self.heights("snapshots")]
        self._forget_before(snapshots[-2] if keep_older else ledger.height)

    def pledge(self) -> wire.Pledge | None:
        return _read(self.path / "pledge", wire.Pledge) if (self.path / "pledge").exists() else None

    def save_pledge(self, pledge: wire.Pledge) -> None:
        self._write(self.path / "pledge", pledge)

    def locked_block(self) -> wire.Block | None:
        return _read(self.path / "locked", wire.Block) if (self.path / "locked").exists() else None

    def save_locked_block(self, block: wire.Block) -> None:
        self._write(self.path / "locked", block)

    def heights(self, kind: str) -> list[int]:
        return sorted(int(path.name) for path in (self.path / kind).glob("[0-9]*"))

    def _forget_before(self, oldest: int) -> None:
        for kind, last in (
            ("snapshots", oldest - 1),
            ("blocks", oldest),
            ("landmarks", oldest - 1),
        ):
            for path in (self._file(kind, at) for at in self.heights(kind) if at <= last):
                if kind != "landmarks" or not _read(path, wire.Commit).electorate:
                    path.unlink()

    def _file(self, kind: str, height: int) -> Path:
        return self.path / kind / f"{height:010}"

    def _write(self, path: Path, message: Stored) -> None:
        write_atomically(path, message.SerializeToString())
        sync_folder(path.parent)


def _read(path: Path, kind: type[Stored]) -> Stored:
    try:
        return kind.FromString(path.read_bytes())
    except DecodeError:
        raise BrokenChainError(f"{path} is damaged.") from None
