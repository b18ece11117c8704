"""The files that the charter and each upgrade pin, kept in a bundle by their SHA-256."""

import os
import shutil
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from fedfire.core.arrays import Vector
from fedfire.core.errors import FedfireError
from fedfire.core.linked_files import link_duplicates, write_once
from fedfire.core.storage import (
    Record,
    file_sha256,
    make_private_folder,
    pack_tensors,
    read_tensors,
    sync_folder,
    touch_private,
)
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.charter import Charter, Configuration
from fedfire.federation.state.signing import sha256
from fedfire.training.tasks import create_task
from fedfire.training.tasks.base import Task

CHUNK_BYTES = 2**18
GENESIS = "genesis.snapshot"


class SharedFileStore:
    """A bundle's pinned files, and the task that they make up.

    The charter's files lie in the bundle itself, and those of upgrades in its state.
    """

    def __init__(self, bundle: Path, state: Path, charter: Charter) -> None:
        self._bundle = bundle
        self._charter = charter
        self._files = state / "files"
        self._folders = state / "tasks"
        self._last: tuple[Configuration, Task] | None = None
        self._lock = threading.Lock()

        pinned = dict(charter.files)
        if charter.genesis:
            pinned[GENESIS] = charter.genesis
        self._founding = {digest: bundle / name for name, digest in pinned.items()}
        for name, digest in pinned.items():
            if file_sha256(bundle / name) != digest:
                raise FedfireError(f"{bundle / name} is not the federation's; restore it.")

    def missing(self, configuration: Configuration) -> list[str]:
        return [digest for digest in configuration.digests if not self._path(digest).exists()]

    def task(self, configuration: Configuration) -> Task:
        with self._lock:
            if not self._last or self._last[0] is not configuration:
                self._last = (configuration, self._open_task(configuration))
            return self._last[1]

    def folder(self, configuration: Configuration) -> Path:
        """Where the task finds its files under their usual names."""
        if configuration.files.items() <= self._charter.files.items():
            return self._bundle
        folder = self._folder_of(configuration)
        make_private_folder(folder)
        for name, digest in configuration.files.items():
            path = self._path(digest)
            if file_sha256(path) != digest:
                path.unlink()
                raise FedfireError(f"{path} was damaged, and will be fetched again.")
            link = folder / name
            if not link.is_symlink():
                link.unlink(missing_ok=True)  # `scp -r` turns a link into a file.
                link.symlink_to(os.path.relpath(path, folder))
        return folder

    def weights(self, digest: str) -> Vector:
        return read_tensors(self._path(digest), Record)[1]["weights"]

    def read(self, digest: str) -> bytes:
        return self._path(digest).read_bytes()

    def add(self, content: bytes) -> str:
        digest = sha256(content).hex()
        if not self._path(digest).exists():
            write_once(self._path(digest), content)
        return digest

    def add_weights(self, weights: Vector) -> str:
        return self.add(pack_tensors(Record(), {"weights": weights}))

    def size(self, digest: str) -> int:
        return self._path(digest).stat().st_size

    def chunk(self, asked: wire.Chunk) -> wire.Chunk:
        if not asked.digest.isalnum() or len(asked.digest) != 64 or not self._has(asked):
            raise FedfireError("This member does not have that file.")
        with self._path(asked.digest).open("rb") as file:
            file.seek(asked.offset)
            return wire.Chunk(digest=asked.digest, offset=asked.offset, data=file.read(CHUNK_BYTES))

    def stage(self, chunk: wire.Chunk) -> list[str]:
        """Takes a chunk from the admin, and lists the files that are still missing."""
        configuration = Configuration.parse(chunk.configuration)
        if chunk.digest in self.missing(configuration):
            self._receive(configuration, chunk, "admin")
        missing = self.missing(configuration)
        if not missing:
            # It fails now, and not in the first round, if this fedfire cannot open them.
            task = self._open_task(configuration)
            _ = task.network, task.reference
        return missing

    def fetch(
        self, configuration: Configuration, source: str, read: Callable[[wire.Chunk], wire.Chunk]
    ) -> None:
        """A file that was cut off goes on from its last whole chunk."""
        for digest in self.missing(configuration):
            size = configuration.sizes.get(digest, 0)
            for offset in range(self._resume(digest, source, size), size, CHUNK_BYTES):
                if self._path(digest).exists():  # Another source was quicker.
                    self._partial(digest, source).unlink(missing_ok=True)
                    break
                data = read(wire.Chunk(digest=digest, offset=offset)).data
                chunk = wire.Chunk(digest=digest, offset=offset, data=data)
                self._receive(configuration, chunk, source)

    def keep_only(self, configurations: Iterable[Configuration]) -> None:
        wanted: set[Path] = set()
        for configuration in configurations:
            wanted.add(self._folder_of(configuration))
            wanted.update(map(self._path, configuration.digests))
        for folder in set(self._folders.glob("*")) - wanted:
            shutil.rmtree(folder)
        for file in set(self._files.glob("[!.]*")) - wanted:
            file.unlink()
        for partial in self._files.glob(".*.unfinished"):
            digest, _, _ = partial.name[1:].partition("-")
            if self._path(digest) not in wanted or self._path(digest).exists():
                partial.unlink(missing_ok=True)

    def _open_task(self, configuration: Configuration) -> Task:
        """Another member wrote these settings, so they choose no file and no code here.

        A plug-in is loaded only if this machine's own user has allowed it.
        """
        settings = configuration.settings.without_paths()
        if settings.task != "fire":
            raise FedfireError(
                f"The federation's settings name the task {settings.task[:64]!r}, and a site "
                "trains only on fire; ask the admin."
            )
        settings.load_plugins()
        task = create_task(settings, folder=self.folder(configuration))
        if configuration != self._charter.configuration:
            # This upgrade or an earlier one may have replaced the founders' model.
            origin = configuration.weights or configuration.origin
            task.origin = self.weights(origin) if origin else None
        return task

    def _receive(self, configuration: Configuration, chunk: wire.Chunk, source: str) -> None:
        size = configuration.sizes.get(chunk.digest, 0)
        end = chunk.offset + len(chunk.data)
        partial = self._partial(chunk.digest, source)
        touch_private(partial)
        with partial.open("ab" if chunk.offset else "wb") as file:
            if file.tell() != chunk.offset or end != min(size, chunk.offset + CHUNK_BYTES):
                raise FedfireError("A part of a file is out of place; send the file again.")
            file.write(chunk.data)
            file.flush()
            if end < size:
                return
            os.fsync(file.fileno())
        if file_sha256(partial) != chunk.digest:
            partial.unlink()
            raise FedfireError("A file is not the one that the upgrade pins; send it again.")
        partial.replace(self._path(chunk.digest))
        link_duplicates([self._path(chunk.digest)])
        sync_folder(self._files)

    def _resume(self, digest: str, source: str, size: int) -> int:
        """The offset to go on from. The last chunk is always fetched, since it ends the file."""
        partial = self._partial(digest, source)
        if not partial.exists():
            return 0
        offset = max(0, min(partial.stat().st_size, size - 1)) // CHUNK_BYTES * CHUNK_BYTES
        os.truncate(partial, offset)
        return offset

    def _has(self, asked: wire.Chunk) -> bool:
        return self._path(asked.digest).exists() and asked.offset <= self.size(asked.digest)

    def _path(self, digest: str) -> Path:
        return self._founding.get(digest) or self._files / digest

    def _partial(self, digest: str, source: str) -> Path:
        """Not named as the leftovers of a killed writer are, since a start clears those."""
        return self._files / f".{digest}-{source}.unfinished"

    def _folder_of(self, configuration: Configuration) -> Path:
        names = "".join(f"{name}={digest}" for name, digest in sorted(configuration.files.items()))
        return self._folders / sha256(names.encode()).hex()[:16]
