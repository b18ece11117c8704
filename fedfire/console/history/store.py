"""The stored incidents and activity: adding, changing, searching and expiring them."""

import json
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from fedfire.console.history.database import Database
from fedfire.console.history.incident_files import IncidentFiles
from fedfire.console.history.records import (
    CLIP_SECONDS,
    Activity,
    Incident,
    NotFoundError,
    Review,
    Signature,
)
from fedfire.watch.alarms.events import Hazard
from fedfire.watch.pictures.disk_writer import DiskWriter
from fedfire.watch.pictures.erasure.selection import ErasureScope
from fedfire.watch.settings import Retention

DATABASE_FILE, INCIDENTS = "history.sqlite", "incidents"
_ROW_BYTES, _EXPIRED_AT_ONCE, _MAX_ACTIVITY = 1000, 500, 100_000
_REVIEWS = {"unacknowledged": "is_pending", "unjudged": "verdict IS NULL"}


class Paging(BaseModel):
    """``before`` is the id of the last entry of the previous page."""

    model_config = ConfigDict(extra="forbid")

    before: str | None = None
    limit: int = Field(30, ge=1, le=500)


class Search(Paging):
    camera: str | None = None
    hazard: Hazard | None = None
    review: Review | None = None
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None


class Pending(NamedTuple):
    """A camera's newest incident that nobody has acknowledged, and how many it has in all."""

    newest: Incident
    number: int


class History:
    """``pending``, ``open`` and ``version`` can be read without waiting for the disk."""

    def __init__(self, folder: Path, disk: DiskWriter, on_change: Callable[[], None]) -> None:
        self.database = Database(folder / DATABASE_FILE)
        self.files = IncidentFiles(folder / INCIDENTS, disk)
        self._run, self._on_change, self._lock = self.database.run, on_change, threading.RLock()
        self.pending: list[Pending] = []
        self.open: list[Incident] = []
        self.version = 0

    def add(self, incident: Incident) -> None:
        with self._lock:
            self._store(incident, _ROW_BYTES)
            self.refresh()

    def change(self, incident: str, **fields: object) -> Incident:
        with self._lock:
            self._store(changed := self.get(incident).model_copy(update=fields), None)
            self.refresh()
            return changed

    def acknowledge(self, last: Incident, by: str, *, of_any_alarm: bool) -> int:
        """Those of its camera that wait, up to the ``last``. Gives their number."""
        with self._lock:
            changed = self._run(
                "UPDATE incidents SET is_pending = 0, "
                "record = json_set(record, '$.acknowledged', json(?)) "
                "WHERE is_pending AND camera = ? AND time <= ? "
                "AND (? OR json_extract(record, '$.first') = ?) RETURNING 1",
                [
                    *(Signature(by=by).model_dump_json(), last.camera, last.time.timestamp()),
                    *(of_any_alarm, last.first),
                ],
            )
            self.refresh()
            return len(changed)

    def set_size(self, incident: str, file_bytes: int) -> None:
        self._run(
            "UPDATE incidents SET bytes = ? WHERE id = ?", [_ROW_BYTES + file_bytes, incident]
        )

    def get(self, incident: str) -> Incident:
        if not (found := self._incidents("WHERE id = ?", incident)):
            raise NotFoundError("There is no such incident; it may have expired.")
        return found[0]

    def search(self, search: Search) -> tuple[list[Incident], int]:
        """One page, newest first, and the number of all that match."""
        asked = {
            "camera = ?": search.camera,
            "hazard = ?": search.hazard,
            "verdict = ?": None if search.review in _REVIEWS else search.review,
            "time >= ?": search.since and search.since.timestamp(),
            "time < ?": search.until and search.until.timestamp(),
        }
        terms = {term: value for term, value in asked.items() if value is not None}
        where = "WHERE " + " AND ".join([_REVIEWS.get(search.review or "", "1"), *terms])
        ((total,),) = self._run(f"SELECT count(*) FROM incidents {where}", [*terms.values()])
        paging, values = _page("incidents", search)
        return self._incidents(f"{where} {paging}", *terms.values(), *values), total

    def cameras(self) -> list[str]:
        """Those with an incident, also if they have been removed since."""
        return [name for (name,) in self._run("SELECT DISTINCT camera FROM incidents")]

    def record(self, activity: Activity) -> None:
        row = [activity.id, activity.time.timestamp(), activity.model_dump_json(exclude_none=True)]
        self._run("REPLACE INTO activity VALUES (?, ?, ?)", row)

    def activity(self, paging: Paging) -> list[Activity]:
        clause, values = _page("activity", paging)
        rows = self._run(f"SELECT record FROM activity WHERE 1 {clause}", values)
        return [Activity.model_validate_json(record) for (record,) in rows]

    def expire(self, retention: Retention, now: float) -> bool:
        """Whether more may be left to do. An incident whose alarm is on is kept."""
        oldest = now - retention.days * 86400
        ((total,),) = self._run("SELECT total(bytes) FROM incidents")
        excess, expired = total - retention.megabytes * 1e6, []
        query = "SELECT id, time, bytes FROM incidents WHERE NOT is_open ORDER BY time LIMIT ?"
        for incident, time, size in self._run(query, [_EXPIRED_AT_ONCE]):
            if time < oldest or excess > 0:
                expired.append(incident)
                excess -= size
        if expired:
            self.remove(expired)
        newest_kept = "SELECT time FROM activity ORDER BY time DESC LIMIT 1 OFFSET ?"
        self._run(
            f"DELETE FROM activity WHERE time < max(?, ifnull(({newest_kept}), 0))",
            [oldest, _MAX_ACTIVITY],
        )
        return len(expired) == _EXPIRED_AT_ONCE

    def remove_strays(self, retention: Retention, now: float) -> None:
        """Files whose incident was lost, as with a damaged database, expire by age too."""
        old = self.files.older_than(now - retention.days * 86400)
        if strays := old - {incident.id for incident in self.open}:
            self.files.remove(strays)

    def remove(self, incidents: list[str]) -> None:
        with self._lock:
            places = ", ".join("?" * len(incidents))
            self._run(f"DELETE FROM incidents WHERE id IN ({places})", incidents)
            self.files.remove(incidents)
            self.refresh()

    def erase(self, selection: ErasureScope) -> set[str]:
        """Gives their ids. One whose alarm is on loses only its files, since it must be seen."""
        with self._lock:
            rows = self._run("SELECT id, camera, time FROM incidents")
            erased = {own for own, camera, at in rows if selection.covers(camera, at, CLIP_SECONDS)}
            if not erased:
                return erased
            among, ids = "id IN (SELECT value FROM json_each(?))", [json.dumps([*erased])]
            self.files.erase(erased)
            self._run(f"DELETE FROM incidents WHERE NOT is_open AND {among}", ids)
            for standing in self._incidents(f"WHERE {among}", *ids):
                bare = standing.model_copy(update={"frames": [], "clip_frames": 0})
                self._store(bare, _ROW_BYTES)
            self._run("VACUUM")  # secure_delete misses the copies that moving a row leaves.
            self.refresh()
            return erased

    def refresh(self) -> None:
        with self._lock:
            newest = (
                "SELECT id, max(time), count(*) FROM incidents WHERE is_pending GROUP BY camera"
            )
            self.pending = [Pending(self.get(own), count) for own, _, count in self._run(newest)]
            self.open = self._incidents("WHERE is_open")
            self.version += 1
        self._on_change()

    def _incidents(self, clause: str, *values: object) -> list[Incident]:
        rows = self._run(f"SELECT record FROM incidents {clause}", values)
        return [Incident.model_validate_json(record) for (record,) in rows]

    def _store(self, incident: Incident, size: int | None) -> None:
        """Without a ``size`` it keeps the one that it has."""
        same_size = "ifnull(?8, (SELECT bytes FROM incidents WHERE id = ?1))"
        self._run(
            f"REPLACE INTO incidents VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, {same_size}, ?9)",
            [
                *(incident.id, incident.time.timestamp(), incident.camera, incident.hazard),
                *(incident.verdict, incident.is_pending, not incident.ended, size),
                incident.model_dump_json(exclude_defaults=True),
            ],
        )


def _page(table: str, paging: Paging) -> tuple[str, list[object]]:
    order = "ORDER BY time DESC, id DESC LIMIT ?"
    if not paging.before:
        return order, [paging.limit]
    after_last = f"AND (time, id) < (SELECT time, id FROM {table} WHERE id = ?)"
    return f"{after_last} {order}", [paging.before, paging.limit]
