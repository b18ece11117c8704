"""Versioned records and tensor files: whole or absent, and closed to other local users."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NoReturn, TypeVar

import numpy as np
import platformdirs
import safetensors
import safetensors.numpy
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, ValidationError

from fedfire.core.errors import FedfireError, first_problem


class Record(BaseModel):
    """The base of everything that is stored as JSON."""

    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1


Stored = TypeVar("Stored", bound=Record)

# safetensors writes several metadata keys in an arbitrary order, so there is just one.
METADATA_KEY = "fedfire"

PRIVATE_FILE = 0o600
PRIVATE_FOLDER = 0o700


def cache_folder() -> Path:
    """Where exported backbones, features and the demo's data are kept."""
    return Path(os.environ.get("FEDFIRE_CACHE") or platformdirs.user_cache_dir("fedfire"))


def in_cache(kind: str, name: str) -> Path:
    """A file's place in the cache, whose folder is there."""
    folder = cache_folder() / kind
    try:
        make_private_folder(folder)
    except OSError as error:
        raise FedfireError(
            f"The cache {folder} cannot be made ({error.strerror}); "
            "set FEDFIRE_CACHE to a writable folder with free space."
        ) from None
    return folder / name


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def make_private_folder(path: Path) -> None:
    """Make a folder, and any missing above it, for this user alone. One that is there stays."""
    if path.parent != path and not path.parent.exists():
        make_private_folder(path.parent)
    path.mkdir(PRIVATE_FOLDER, exist_ok=True)


def touch_private(path: Path) -> None:
    """Make an empty file for this user alone, before a library would make it for everyone."""
    make_private_folder(path.parent)
    with suppress(FileExistsError):
        path.touch(PRIVATE_FILE, exist_ok=False)


def write_result(path: Path, content: bytes) -> None:
    """Write a file that the user has asked for in order to pass it on. It follows the umask."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content, 0o666)


def write_atomically(path: Path, content: bytes, mode: int = PRIVATE_FILE) -> None:
    """Replace a file whole or not at all. By default only this user can read it."""
    make_private_folder(path.parent)
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        temporary.touch(mode)
        with temporary.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:  # It names the temporary file, or on a full disk none.
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def exclusively(folder: Path, otherwise: str) -> Iterator[None]:
    """Be the only process that works in a folder, or fail at once with that message."""
    make_private_folder(folder)
    try:
        lock = FileLock(folder / ".lock", mode=PRIVATE_FILE).acquire(blocking=False)
    except Timeout:
        raise FedfireError(otherwise) from None
    with lock:
        yield


def is_in_use(folder: Path) -> bool:
    """Whether a process works there ``exclusively``."""
    if not folder.is_dir():
        return False
    try:
        with exclusively(folder, ""):
            return False
    except FedfireError:
        return True


def sync_folder(folder: Path) -> None:
    """Make the renames in a folder outlast a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove_partial_files(folder: Path) -> None:
    """Clear what a killed writer left. The caller must be the folder's only writer."""
    for path in folder.rglob(".*.partial"):
        path.unlink(missing_ok=True)


def write_record(path: Path, record: Record) -> None:
    write_atomically(path, record.model_dump_json(indent=1).encode() + b"\n")


def read_record(path: Path, kind: type[Stored]) -> Stored:
    return parse_record(path.read_bytes(), kind, path)


def parse_record(content: str | bytes, kind: type[Stored], path: Path) -> Stored:
    try:
        return kind.model_validate_json(content)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["loc"] == ("format",) and str(problem["input"]).isdecimal():
            raise FedfireError(f"{path} has a newer format; upgrade fedfire to open it.") from None
        raise damaged(path, first_problem(error)) from None


def pack_tensors(record: Record, tensors: Mapping[str, NDArray[np.generic]]) -> bytes:
    """A safetensors file with a record inside. Equal contents give equal bytes."""
    contiguous = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    return safetensors.numpy.save(contiguous, {METADATA_KEY: record.model_dump_json()})


def read_tensors(path: Path, kind: type[Stored]) -> tuple[Stored, dict[str, NDArray[np.float32]]]:
    return unpack_tensors(path.read_bytes(), kind, path)


def unpack_tensors(
    content: bytes, kind: type[Stored], origin: Path
) -> tuple[Stored, dict[str, NDArray[np.float32]]]:
    try:
        tensors = safetensors.numpy.load(content)
    except (safetensors.SafetensorError, KeyError) as error:  # The latter for a type NumPy lacks.
        raise damaged(origin, str(error)) from None
    # The library gives the metadata only of files. It follows the header's length, as JSON.
    header_length = int.from_bytes(content[:8], "little")
    header = json.loads(content[8 : 8 + header_length])
    metadata = header.get("__metadata__") or {}
    record = metadata.get(METADATA_KEY, "")
    return parse_record(record, kind, origin), _Tensors(tensors, origin)


class _Tensors(dict[str, NDArray[np.float32]]):
    """A file's tensors by name. If one is missing, the file is reported as damaged."""

    def __init__(self, tensors: Mapping[str, NDArray[np.float32]], origin: Path) -> None:
        super().__init__(tensors)
        self._origin = origin

    def __missing__(self, name: str) -> NoReturn:
        raise damaged(self._origin, f"it has no {name}")


def damaged(path: Path, problem: str) -> FedfireError:
    return FedfireError(
        f"{path} is damaged or not fedfire's ({problem}); restore it or make it again."
    )
