"""Carries out a folder's migrations in order: each once, and one process at a time."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from fedfire.core.errors import FedfireError
from fedfire.core.storage import (
    PRIVATE_FILE,
    make_private_folder,
    remove_partial_files,
    sync_folder,
    write_atomically,
)

JOURNAL = ".migrations"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Backup:
    """The folder in which one migration keeps whatever it changes, before it does so."""

    path: Path

    def keep(self, name: str, content: bytes) -> None:
        """What an interrupted attempt has kept stays, since only that one saw the original."""
        target = self.path / name
        if not target.exists():
            write_atomically(target, content)
            sync_folder(target.parent)

    def take(self, name: str, file: Path) -> None:
        """Move a file here, which needs no free space."""
        target = self.path / name
        make_private_folder(target.parent)
        file.replace(target)
        sync_folder(target.parent)


@dataclass(frozen=True)
class Migration:
    """One numbered change to a stored folder.

    ``apply`` may be killed between any two writes, and is then called again. So it must finish
    from whatever it finds, and change nothing that is not in its backup.
    """

    name: str
    apply: Callable[[Backup], None]


def migrate(folder: Path, migrations: Sequence[Migration]) -> None:
    """For a folder that cannot be used until it is migrated."""
    try:
        _apply_those_due(folder, migrations)
    except OSError as error:
        raise FedfireError(
            f"{folder} cannot be prepared for this release ({error.strerror or error}), and "
            "nothing is lost; make it writable, with free space, and try again."
        ) from None


def migrate_if_possible(folder: Path, migrations: Sequence[Migration]) -> None:
    """For a folder that works as it is. A full or read-only disk only puts the migrations off."""
    try:
        _apply_those_due(folder, migrations)
    except OSError as error:
        log.warning(
            "%s cannot be migrated (%s), so it is used as it is until the next start.",
            folder,
            error.strerror or error,
        )


def is_applied(folder: Path, name: str) -> bool:
    return _marker(folder, name).exists()


def _apply_those_due(folder: Path, migrations: Sequence[Migration]) -> None:
    if all(is_applied(folder, migration.name) for migration in migrations):
        return

    journal = folder / JOURNAL
    make_private_folder(journal)
    with FileLock(journal / ".lock", mode=PRIVATE_FILE):
        remove_partial_files(journal)
        for migration in migrations:
            if not is_applied(folder, migration.name):  # Another process may have been first.
                migration.apply(Backup(journal / migration.name))
                write_atomically(_marker(folder, migration.name), b"")
                sync_folder(journal)


def _marker(folder: Path, name: str) -> Path:
    return folder / JOURNAL / f"{name}.done"
