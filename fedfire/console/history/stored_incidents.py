"""The history as a command finds it on disk, whether or not a watch is running."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from fedfire.console.history.incident_files import own_files
from fedfire.console.history.records import CLIP_SECONDS
from fedfire.console.history.store import DATABASE_FILE, INCIDENTS, History
from fedfire.core.errors import FedfireError
from fedfire.watch.pictures.disk_writer import DiskWriter
from fedfire.watch.pictures.erasure.findings import Finding, abandoned, folders_in
from fedfire.watch.pictures.erasure.selection import ErasureScope


class StoredIncidents:
    """What the console's ``folder`` held when this was made. It changes nothing."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._rows = folder / INCIDENTS, _rows(folder / DATABASE_FILE)

    @property
    def cameras(self) -> set[str]:
        return {camera for _, camera, _, _ in self._rows}

    def selected(self, selection: ErasureScope) -> list[str]:
        """Without those whose alarm is on, and which have no file left to lose."""
        return [
            incident
            for incident, camera, time, is_open in self._rows
            if selection.covers(camera, time, CLIP_SECONDS)
            and (not is_open or own_files(self.folder / incident))
        ]

    def strays(self, selection: ErasureScope) -> Iterator[Finding]:
        """Files whose incident was lost, as with a damaged database."""
        known = {incident for incident, *_ in self._rows}
        for folder in folders_in(self.folder, "[0-9a-f]{32}"):
            if folder.name not in known:
                yield from abandoned(self.folder, own_files(folder), selection)


@contextmanager
def opened_history(folder: Path) -> Iterator[History]:
    """It raises unless all that was done has reached the disk."""
    with closing(DiskWriter("history")) as disk:
        with closing((history := History(folder, disk, lambda: None)).database):
            yield history
            if history.database.error:
                raise FedfireError(f"{folder / DATABASE_FILE} cannot be written")
        disk.catch_up()


def _rows(file: Path) -> list[tuple[str, str, float, bool]]:
    if not file.exists():
        return []
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=rw", 60, uri=True)) as database:
            return database.execute("SELECT id, camera, time, is_open FROM incidents").fetchall()
    except sqlite3.DatabaseError as error:
        raise FedfireError(
            f"The history {file} cannot be read ({error}); restore it, or delete it."
        ) from None
