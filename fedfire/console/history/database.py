"""The history's SQLite file, which goes on in memory while the disk lets it down."""

import sqlite3
import threading
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

_FORMAT = 1
_TABLES = ("incidents", "activity")
_SCHEMA = f"""
BEGIN;
CREATE TABLE IF NOT EXISTS incidents (
    id TEXT PRIMARY KEY, time REAL, camera TEXT, hazard TEXT, verdict TEXT,
    is_pending INTEGER, is_open INTEGER, bytes INTEGER, record TEXT
);
CREATE INDEX IF NOT EXISTS by_time ON incidents (time, id, camera, hazard, verdict, bytes);
CREATE INDEX IF NOT EXISTS by_camera ON incidents (camera, time, id, hazard, verdict);
CREATE INDEX IF NOT EXISTS pending ON incidents (camera, time, id, is_pending) WHERE is_pending;
CREATE INDEX IF NOT EXISTS open ON incidents (time) WHERE is_open;
CREATE TABLE IF NOT EXISTS activity (id TEXT PRIMARY KEY, time REAL, record TEXT);
CREATE INDEX IF NOT EXISTS activity_by_time ON activity (time, id);
PRAGMA user_version = {_FORMAT};
COMMIT;
"""
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Database:
    """Any thread may use it. It is opened by the first one that does.

    While it has ``error``, it works on a copy of what could be read, until ``restore`` succeeds.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self.error: str | None = None

    def run(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        with self._lock:
            try:
                self._connection = self._connection or self._open_file()
                return self._connection.execute(statement, values).fetchall()
            except (sqlite3.DatabaseError, OSError) as error:
                if self.error:
                    raise
                self._connection = self._leave_file(error)
                return self._connection.execute(statement, values).fetchall()

    def restore(self) -> None:
        """Adds what is in memory to the file, if that works again."""
        with self._lock, suppress(sqlite3.DatabaseError, OSError):
            if not (self.error and (memory := self._connection)):
                return
            with closing(self._open_file()) as file:
                file.execute("BEGIN")
                file.execute(f"PRAGMA user_version = {_FORMAT}")  # A write, even without a row.
                for table in _TABLES:
                    rows = memory.execute(f"SELECT * FROM {table}")
                    places = ", ".join("?" * len(rows.description))
                    file.executemany(f"REPLACE INTO {table} VALUES ({places})", rows)
                file.execute("COMMIT")
            memory.close()
            self._connection = self.error = None

    def close(self) -> None:
        if self._lock.acquire(timeout=1):  # A hung disk must not keep the watch from ending.
            self.restore()
            if self._connection:
                self._connection.close()
            self._connection = self.error = None
            self._lock.release()

    def _open_file(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        connection = _connect(self._path)
        try:
            connection.execute("PRAGMA secure_delete = ON")
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > _FORMAT:
                raise sqlite3.NotSupportedError("it has a newer format; upgrade fedfire")
            if not version:
                connection.executescript(_SCHEMA)
        except sqlite3.DatabaseError:
            connection.close()
            raise
        return connection

    def _leave_file(self, error: Exception) -> sqlite3.Connection:
        memory, reason = _connect(":memory:"), getattr(error, "strerror", None) or error
        self.error = f"{self._path} cannot be used ({reason}), so the history is only in memory"
        is_damaged = getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE
        if file := self._connection:
            with suppress(sqlite3.DatabaseError), closing(file):
                if not is_damaged:
                    file.execute("PRAGMA user_version")  # A copy would wait for a lock for ever.
                    file.backup(memory)
        if is_damaged:
            with suppress(OSError):
                aside = self._path.replace(self._path.with_suffix(".damaged"))
                self.error = f"the history was damaged, and is set aside as {aside}"
        memory.executescript(_SCHEMA)
        return memory


def _connect(path: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(path, isolation_level=None, check_same_thread=False)
