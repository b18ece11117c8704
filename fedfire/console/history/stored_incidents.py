"""The history as a command finds it on disk, whether or not a watch is running."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from fedfire.console.history.incident_files import recorded_files
from fedfire.console.history.records import CLIP_SECONDS
from fedfire.console.history.store import DATABASE_FILE, INCIDENTS, History
from fedfire.console.history.tables import MOMENTS_QUERY
from fedfire.core.errors import FedfireError
from fedfire.watch.pictures.disk_writer import DiskWriter
from fedfire.watch.pictures.erasure.findings import Finding, abandoned, folders_in
from fedfire.watch.pictures.erasure.selection import ErasureScope

_LOCK_SECONDS = 60


class _Row(NamedTuple):
    """What an erasure needs to know of a stored incident."""

    id: str
    camera: str
    time: float
    is_open: bool


class StoredIncidents:
    """The incidents that the console's ``folder`` held when this was made. It changes nothing."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder / INCIDENTS
        self._rows = _read_rows(folder / DATABASE_FILE)

    @property
    def cameras(self) -> set[str]:
        return {row.camera for row in self._rows}

    def selected(self, selection: ErasureScope) -> set[str]:
        """Without those whose alarm is on, and which have no file left to lose."""
        return {
            row.id
            for row in self._rows
            if selection.covers(row.camera, row.time, CLIP_SECONDS)
            and (not row.is_open or recorded_files(self.folder / row.id))
        }

    def strays(self, selection: ErasureScope) -> Iterator[Finding]:
        """Files whose incident was lost, as with a damaged database."""
        known = {row.id for row in self._rows}
        for folder in folders_in(self.folder, "[0-9a-f]{32}"):
            if folder.name not in known:
                yield from abandoned(self.folder, recorded_files(folder), selection)


@contextmanager
def opened_history(folder: Path) -> Iterator[History]:
    """It raises unless all that was done has reached the disk."""
    with (
        closing(DiskWriter("history")) as disk,
        closing(History(folder, disk, on_change=lambda: None)) as history,
    ):
        history.save()
        yield history
        history.save()
        disk.catch_up()


def _read_rows(file: Path) -> list[_Row]:
    if not file.exists():
        return []
    try:
        without_creating = f"{file.as_uri()}?mode=rw"
        with closing(sqlite3.connect(without_creating, _LOCK_SECONDS, uri=True)) as database:
            rows = database.execute(MOMENTS_QUERY)
            return [_Row(*row) for row in rows]
    except sqlite3.DatabaseError as error:
        raise FedfireError(
            f"The history {file} cannot be read ({error}); restore it, or delete it."
        ) from None
