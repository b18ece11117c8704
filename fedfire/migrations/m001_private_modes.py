"""Up to 0.2.0, most files followed the umask, so that every local user could read them.

Only fedfire's own entries in a folder are closed, since a user may have pointed it at a folder
that holds other things. It happens once, so that whatever is opened again on purpose stays open.
"""

import json
import os
import stat
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

from fedfire.migrations.runner import Backup, Migration

NAME = "001_private_modes"

IN_A_WATCH = (
    "console",
    "doubtful",
    "erasures",
    "examples",
    "models",
    "outbox",
    "snapshots",
    "standings.json",
)
IN_A_RUN = (
    "checkpoint.safetensors",
    "cutouts.safetensors",
    "nodes",
    "reference.safetensors",
    "seeds.safetensors",
)
# A watch without a state folder keeps its pictures in the cache.
IN_THE_CACHE = ("composites", "doubtful", "features-1", "flower", "frames", "runs", "snapshots")

_OF_OTHER_USERS = stat.S_IRWXG | stat.S_IRWXO


def migration(folder: Path, entries: Collection[str]) -> Migration:
    """Closes these entries of a folder, with all that is in them."""
    return Migration(NAME, partial(_close, folder, entries))


def _close(folder: Path, entries: Collection[str], backup: Backup) -> None:
    modes = {path: mode for entry in entries for path, mode in _open_to_others(folder / entry)}
    if not modes:
        return

    before = {os.path.relpath(path, folder): f"{mode:o}" for path, mode in modes.items()}
    backup.keep("modes.json", json.dumps(before, indent=1).encode())
    for path, mode in modes.items():
        try:
            path.chmod(mode & ~_OF_OTHER_USERS)
        except FileNotFoundError:  # A running watch has just let it expire.
            continue


def _open_to_others(path: Path) -> Iterator[tuple[Path, int]]:
    """This user's files and folders from here down, with their modes. Links are not followed."""
    try:
        status = path.lstat()
        children = sorted(path.iterdir()) if stat.S_ISDIR(status.st_mode) else []
    except (FileNotFoundError, PermissionError):
        return

    may_change = os.geteuid() in (0, status.st_uid)
    if may_change and status.st_mode & _OF_OTHER_USERS and not stat.S_ISLNK(status.st_mode):
        yield path, stat.S_IMODE(status.st_mode)
    for child in children:
        yield from _open_to_others(child)
