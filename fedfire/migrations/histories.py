"""The door for a console's history, whose version is SQLite's ``user_version``."""

import sqlite3

from fedfire.migrations import m008_logbook


def migrate_history(history: sqlite3.Connection) -> None:
    """Within the caller's transaction, which keeps other processes out."""
    (version,) = history.execute("PRAGMA user_version").fetchone()
    if version == 1:
        m008_logbook.add_logbook(history)
