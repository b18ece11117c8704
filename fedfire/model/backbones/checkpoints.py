"""Downloads the backbones' weights: of the hub's files, only the tensors that are used."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

import huggingface_hub
from filelock import FileLock

from fedfire.core.cache_limits import CHECKPOINT_CACHE
from fedfire.core.errors import DownloadError
from fedfire.core.progress import byte_counter
from fedfire.core.storage import (
    PRIVATE_FILE,
    file_sha256,
    in_cache,
    touch_private,
    write_atomically,
)
from fedfire.core.systemd import ask_for_time
from fedfire.data.fetch.downloads import Downloader
from fedfire.data.fetch.retries import TransferError
from fedfire.model.backbones.pins import Checkpoint

_FILE = "model.safetensors"
_LENGTH_BYTES = 8  # A safetensors file begins with the length of its header.
_MAX_HEADER_BYTES = 2**20
_COPY_BYTES = 2**20
_SECONDS_AFTER_PROGRESS = 900  # For a rate limit, or the export on a slow machine.
_NOT_PINNED = "what arrived is not the file that fedfire pins"

# Passes that range of the checkpoint's bytes to a function, piece by piece.
_Source: TypeAlias = Callable[[range, Callable[[bytes], object]], None]

log = logging.getLogger(__name__)


class _Extract(NamedTuple):
    """A smaller safetensors file: its own header, and then these spans of the checkpoint."""

    header: bytes
    spans: list[range]


def torchvision_checkpoint(name: str, url: str, folder: Path, remedy: str) -> Path:
    """torchvision's own download neither retries nor times out."""
    path = folder / url.rpartition("/")[2]
    digest = re.split("[-.]", path.name)[-2]  # The name ends in the start of its SHA-256.

    def is_intact(content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest().startswith(digest)

    if not path.exists():
        try:
            with closing(Downloader()) as downloader:
                write_atomically(path, downloader.get(url, is_intact, path.name))
        except TransferError as error:
            raise _download_error(name, error.cause, remedy) from None
    return path


def hub_checkpoint(checkpoint: Checkpoint, remedy: str) -> Path:
    """Its used tensors, in the cache. What has arrived outlasts an error, and a kill.

    The hub's own client can neither fetch part of a file, nor go on after it has failed.
    """
    path = in_cache(CHECKPOINT_CACHE, f"{checkpoint.sha256}.safetensors")
    with FileLock(path.with_suffix(".lock"), mode=PRIVATE_FILE):
        if not (path.exists() and file_sha256(path) == checkpoint.sha256):
            try:
                if not _extract_from_hub_cache(checkpoint, path):
                    _download(checkpoint, path)
            except TransferError as error:
                cause = error.cause
                raise _download_error(checkpoint.repository, cause, remedy, error.when) from None
    return path


def _extract_from_hub_cache(checkpoint: Checkpoint, path: Path) -> bool:
    """Whether the hub's client had the file on this machine, undamaged."""
    try:
        cached = huggingface_hub.try_to_load_from_cache(
            checkpoint.repository, _FILE, revision=checkpoint.revision
        )
        if not (isinstance(cached, str) and os.access(cached, os.R_OK)):
            return False
        _extract(checkpoint, partial(_read_span, Path(cached)), path)
    except (TransferError, PermissionError):
        return False
    return True


def _read_span(file: Path, span: range, write: Callable[[bytes], object]) -> None:
    with file.open("rb") as source:
        source.seek(span.start)
        for start in span[::_COPY_BYTES]:
            write(source.read(min(_COPY_BYTES, span.stop - start)))


def _download(checkpoint: Checkpoint, path: Path) -> None:
    if huggingface_hub.constants.HF_HUB_OFFLINE:
        raise TransferError("HF_HUB_OFFLINE is set", "without it")
    log.info(
        "Fetching %.0f MB of %s from the Hugging Face hub, once. If it is cut off, it resumes.",
        checkpoint.size / 1e6,
        checkpoint.repository,
    )
    url = huggingface_hub.hf_hub_url(checkpoint.repository, _FILE, revision=checkpoint.revision)
    token = os.environ.get("HF_TOKEN", "").strip()  # It has a rate limit of its own.
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    with closing(Downloader()) as downloader:
        _extract(checkpoint, partial(downloader.get_range, url, headers=headers), path)


def _extract(checkpoint: Checkpoint, source: _Source, path: Path) -> None:
    extract = _plan(checkpoint, source)
    unfinished = path.with_suffix(".unfinished")
    touch_private(unfinished)
    if unfinished.stat().st_size < len(extract.header):
        unfinished.write_bytes(extract.header)

    present = unfinished.stat().st_size - len(extract.header)
    missing = checkpoint.size - unfinished.stat().st_size
    with unfinished.open("ab") as file, byte_counter(checkpoint.repository, missing) as count:

        def write(piece: bytes) -> None:
            file.write(piece)
            file.flush()
            count(len(piece))
            ask_for_time(_SECONDS_AFTER_PROGRESS)

        for span in extract.spans:
            if present < len(span):
                source(span[present:], write)
            present = max(0, present - len(span))
        os.fsync(file.fileno())

    if file_sha256(unfinished) != checkpoint.sha256:
        unfinished.unlink()
        raise TransferError(_NOT_PINNED)
    unfinished.replace(path)


def _plan(checkpoint: Checkpoint, source: _Source) -> _Extract:
    """From the checkpoint's header, so that another file is refused before it costs anything."""

    def read(span: range) -> bytes:
        content = bytearray()
        source(span, content.extend)
        return bytes(content)

    length = int.from_bytes(read(range(_LENGTH_BYTES)), "little")
    if not 0 < length <= _MAX_HEADER_BYTES:
        raise TransferError(_NOT_PINNED)
    try:
        extract = _without(checkpoint.unused, read(range(_LENGTH_BYTES, _LENGTH_BYTES + length)))
        size = len(extract.header) + sum(map(len, extract.spans))
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        raise TransferError(_NOT_PINNED) from None
    if size != checkpoint.size:
        raise TransferError(_NOT_PINNED)
    return extract


def _without(unused: tuple[str, ...], header: bytes) -> _Extract:
    """The file with that header, less the tensors whose names begin so."""
    data_start = _LENGTH_BYTES + len(header)
    used = [
        (name, tensor)
        for name, tensor in json.loads(header).items()
        if not name.startswith(("__metadata__", *unused))
    ]

    tensors = {}
    spans: list[range] = []
    size = 0
    for name, tensor in sorted(used, key=lambda named: named[1]["data_offsets"]):
        start, stop = (data_start + offset for offset in tensor["data_offsets"])
        tensors[name] = tensor | {"data_offsets": [size, size + stop - start]}
        size += stop - start
        if spans and spans[-1].stop == start:  # Neighbours come in one request.
            start = spans.pop().start
        spans.append(range(start, stop))

    text = json.dumps(tensors, sort_keys=True, separators=(",", ":")).encode()
    text += b" " * (-len(text) % _LENGTH_BYTES)  # It aligns the tensors.
    return _Extract(len(text).to_bytes(_LENGTH_BYTES, "little") + text, spans)


def _download_error(name: str, cause: str, remedy: str, when: str = "later") -> DownloadError:
    return DownloadError(
        f"The weights of {name} cannot be downloaded ({cause}); try again {when}, or {remedy}."
    )
