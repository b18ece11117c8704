"""Large files that several folders need, stored once as hard links.

Each folder stays whole: it can be copied elsewhere, and deleting one takes nothing from another.
That is safe because fedfire replaces a file, and never writes into it.
"""

import hashlib
import os
import stat
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fedfire.core.storage import cache_folder, file_sha256, make_private_folder, write_atomically

BACKBONE_CACHE = "backbones"
MIN_LINKED_BYTES = 2**20

_OF_OTHER_USERS = stat.S_IRWXG | stat.S_IRWXO


def write_once(path: Path, content: bytes, others: Iterable[Path] = ()) -> None:
    """As ``write_atomically``, but as a link if one of ``others`` has that content already.

    The cache's backbones are always tried, and the file of that name in the neighbouring folders.
    """
    make_private_folder(path.parent)
    neighbours = sorted(path.absolute().parent.parent.glob(f"*/{path.name}"))
    digest = hashlib.sha256(content).hexdigest()
    if not _link(path, len(content), digest, [*cached_backbones(), *others, *neighbours]):
        write_atomically(path, content)


def link_duplicates(paths: Iterable[Path]) -> None:
    """Make each of these files a link to the cache's, or to the first of them, that is the same."""
    earlier = cached_backbones()
    for path in paths:
        if path.is_file() and not path.is_symlink():
            _link(path, path.stat().st_size, file_sha256(path), earlier)
            earlier.append(path)


def cached_backbones() -> list[Path]:
    with suppress(OSError):
        return sorted((cache_folder() / BACKBONE_CACHE).glob("*.onnx"))
    return []


def _link(path: Path, size: int, digest: str, others: Iterable[Path]) -> bool:
    """False if no other has that content, or none that has it is on the same mount."""
    if size < MIN_LINKED_BYTES:
        return False

    temporary = path.with_name(f".{uuid.uuid4().hex}.partial")
    for other in others:
        try:
            status = other.stat()
            # A link has the other's owner and mode, so whoever may open that could open this.
            is_ours = status.st_uid == os.geteuid() and not status.st_mode & _OF_OTHER_USERS
            if is_ours and status.st_size == size:
                temporary.hardlink_to(other.resolve())
                if file_sha256(temporary) == digest:
                    temporary.replace(path)
                    return True
        except OSError:
            continue
        finally:
            with suppress(OSError):
                temporary.unlink()
    return False
