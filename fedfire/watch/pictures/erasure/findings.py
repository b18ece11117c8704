"""Files that are to be erased, and how fedfire tells its own from anyone else's."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fedfire.watch.pictures.erasure.selection import ErasureScope

PARTIAL = r"\.[0-9a-f]{32}\.partial"
UNKNOWN = "files of unknown camera or time"
_SETTLED_SECONDS = 60


@dataclass(frozen=True)
class Finding:
    """A file to erase. It is listed to the user as ``what``, under the folder ``place``."""

    what: str
    place: Path
    file: Path


def files_in(folder: Path, pattern: str) -> list[Path]:
    """A link is never fedfire's."""
    return [path for path in named(folder, pattern) if path.is_file() and not path.is_symlink()]


def folders_in(folder: Path, pattern: str) -> list[Path]:
    return [path for path in named(folder, pattern) if path.is_dir() and not path.is_symlink()]


def may_be_selected(file: Path, selection: ErasureScope) -> bool:
    """Of a picture that nothing describes, only this is known: it is no newer than its file."""
    with suppress(FileNotFoundError):
        return not selection.begins_after(file.stat().st_mtime)
    return False


def abandoned(place: Path, files: list[Path], selection: ErasureScope) -> Iterator[Finding]:
    """What a crash left. A fresh file may be one that the watch is still working on."""
    for file in files:
        with suppress(FileNotFoundError):
            is_settled = file.stat().st_mtime < selection.began.timestamp() - _SETTLED_SECONDS
            if is_settled and may_be_selected(file, selection):
                yield Finding(UNKNOWN, place, file)


def named(folder: Path, pattern: str) -> list[Path]:
    """Unlike ``glob``, it raises if the folder cannot be read."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return sorted(path for path in folder.iterdir() if re.fullmatch(pattern, path.name))
    return []
