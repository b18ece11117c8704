"""Up to 0.2.0, a history had no logbook: nothing outlasted an incident's pictures.

The logbook begins with the incidents and test alarms that are still there. This only adds tables,
in a transaction, so it needs neither a backup nor the journal.
"""

import sqlite3


def _seconds(path: str) -> str:
    return f"round((julianday(json_extract(record, '{path}')) - 2440587.5) * 86400, 3)"


_ARRIVED = "ifnull(json_extract(record, '$.arrived'), time)"
_STATEMENTS = (
    """CREATE TABLE logged_incidents (
        id TEXT PRIMARY KEY, time REAL, camera TEXT, hazard TEXT, ended REAL, is_report INTEGER,
        is_snoozed INTEGER, answered_by TEXT, answered_at REAL, verdict TEXT, arrived REAL
    )""",
    """CREATE TABLE logged_tests (
        id TEXT PRIMARY KEY, time REAL, kind TEXT, person TEXT, camera TEXT, detail TEXT,
        outcomes TEXT, arrived REAL
    )""",
    """CREATE TABLE periods (
        id TEXT PRIMARY KEY, time REAL, ended REAL, camera TEXT, state TEXT, masks TEXT,
        arrived REAL
    )""",
    f"""INSERT INTO logged_incidents SELECT
        id, time, camera, hazard, {_seconds("$.ended")}, json_extract(record, '$.first') IS NULL,
        ifnull(json_extract(record, '$.snoozed'), 0), json_extract(record, '$.acknowledged.by'),
        {_seconds("$.acknowledged.time")}, verdict, {_ARRIVED}
    FROM incidents""",
    f"""INSERT INTO logged_tests SELECT
        id, time, 'test', json_extract(record, '$.by'), NULL, NULL, '{{}}', {_ARRIVED}
    FROM activity WHERE json_extract(record, '$.what') = 'test'""",
    "PRAGMA user_version = 2",
)


def add_logbook(history: sqlite3.Connection) -> None:
    for statement in _STATEMENTS:
        history.execute(statement)
