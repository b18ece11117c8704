"""Writes the watch's events into the history, on a thread that nothing waits for."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from PIL import Image

from fedfire.console.history.examples import ExampleWriter
from fedfire.console.history.recording import Recording
from fedfire.console.history.records import Activity, Incident, NotFoundError, now
from fedfire.console.history.store import History
from fedfire.console.live import LiveView, Picture
from fedfire.core.errors import FedfireError
from fedfire.core.formatting import visible
from fedfire.watch.alarms.events import Event, EventWithFrame
from fedfire.watch.health.worker import Worker
from fedfire.watch.pictures.erasure.selection import ErasureScope
from fedfire.watch.pictures.snapshots import snapshot_jpeg
from fedfire.watch.watcher import Watcher

_POLL_SECONDS, _UPKEEP_SECONDS, _STRAYS_SECONDS, _RESTORE_SECONDS = 0.25, 60, 86400, 10
_MAX_WAITING, _ERASE_SECONDS = 1000, 60
_MAX_WAITING_PICTURES = 32

log = logging.getLogger(__name__)


class Recorder:
    """A new incident goes before any clip or upkeep, since a person is waiting for it."""

    def __init__(
        self, watcher: Watcher, history: History, live: LiveView, examples: ExampleWriter
    ) -> None:
        self._watcher, self._history, self._live, self._examples = watcher, history, live, examples
        self._jobs: deque[Callable[[], object]] = deque([history.refresh], _MAX_WAITING)
        self.recordings: dict[str, Recording] = {}
        self._upkeep_due = self._strays_due = self._restore_due = -math.inf
        self.worker = Worker("history", self._step)

    def offer(self, notice: EventWithFrame) -> None:
        is_held_up = len(self._jobs) > _MAX_WAITING_PICTURES  # Or they would fill the memory.
        self._submit(partial(self._note, EventWithFrame(notice.event) if is_held_up else notice))

    def record(self, activity: Activity) -> None:
        if activity.by:
            words = (activity.by + ":", activity.what, activity.subject, activity.detail)
            log.info("%s", visible(" ".join(filter(None, words))))
        self._submit(partial(self._history.record, activity))

    def begin(self, incident: Incident, snapshot: Picture | None) -> Incident:
        recording = Recording(incident, self._history, self._examples.update)
        begun = recording.begin(self._live.of(incident.camera), snapshot)
        self.recordings[incident.id] = recording
        return begun

    def erase(self, selection: ErasureScope) -> None:
        """On its own thread, so after the events that wait, and between two steps of a clip."""
        done = threading.Event()

        def job() -> None:
            for incident in self._history.erase(selection):
                self.recordings.pop(incident, None)
            done.set()

        self._submit(job)
        if not done.wait(_ERASE_SECONDS):
            raise FedfireError("its history is stuck")

    def close(self) -> None:
        """What has been gathered so far is kept."""
        self._submit(self._finish)
        deadline = time.monotonic() + 3
        while (self._jobs or self.recordings) and time.monotonic() < deadline:
            time.sleep(0.02)
        self.worker.stop(0.5)

    def _submit(self, job: Callable[[], object]) -> None:
        self._jobs.append(job)
        self.worker.wake()

    def _step(self) -> float:
        with suppress(NotFoundError):  # It has expired meanwhile.
            if self._jobs:
                self._jobs.popleft()()
                return 0
            self._end_abandoned()
            for recording in [*self.recordings.values()]:
                self._tend(recording)
                if self._jobs:
                    return 0
        self._upkeep(time.monotonic())
        return _POLL_SECONDS

    def _note(self, notice: EventWithFrame) -> None:
        event = notice.event
        if not event.hazard:
            self.record(_activity(event))
            return
        known = [own for own in self._history.open if _is_about(event, own)]
        if event.is_alarm and any(event.incident == own.id for own in known):
            return
        for incident in known:
            self._history.change(incident.id, ended=event.time)
        if event.is_alarm:
            self._open(notice, known[0].first if known and event.repeat else None)

    def _open(self, notice: EventWithFrame, first: str | None) -> None:
        event, name = notice.event, notice.event.camera or ""
        with suppress(NotFoundError):  # A repeat of one that was taken for over.
            self._history.change(event.incident or event.id, ended=None)
            return
        facts = event.model_dump(include=set(Incident.model_fields), exclude_none=True)
        facts |= {"id": event.incident or event.id, "hazard": event.hazard}
        camera = self._watcher.cameras.get(name)
        incident = Incident(**facts, first=first or facts["id"], mask=camera.mask if camera else [])
        if notice.pixels is None:
            snapshot = self._live.of(name).still_at(event.time.timestamp())
        else:
            jpeg = snapshot_jpeg(Image.fromarray(notice.pixels))
            snapshot = Picture(event.time.timestamp(), jpeg, event.box)
        self.begin(incident, snapshot)

    def _end_abandoned(self) -> None:
        """A camera that is removed, or a watch that lost its state, sends no clear."""
        standing = self._watcher.standing_alarms()
        for incident in self._history.open:
            if (incident.camera, incident.hazard) not in standing and not self._jobs:
                self._history.change(incident.id, ended=now())

    def _tend(self, recording: Recording) -> None:
        buffer, incident = self._live.of(recording.incident.camera), recording.incident.id
        recording.follow(buffer)
        if recording.is_clip_due(time.time()):
            recording.write_clip(buffer, time.time())
        elif recording.has_whole_clip and all(own.id != incident for own in self._history.open):
            recording.write_scores()
            del self.recordings[incident]
            self._upkeep_due = -math.inf

    def _finish(self) -> None:
        for incident, recording in [*self.recordings.items()]:
            if recording.has_whole_clip:
                recording.write_scores()
            else:
                buffer = self._live.of(recording.incident.camera)
                recording.write_clip(buffer, time.time(), is_last=True)
            del self.recordings[incident]

    def _upkeep(self, moment: float) -> None:
        retention, database = self._watcher.site.history, self._history.database
        if moment >= self._upkeep_due and not self._history.expire(retention, time.time()):
            self._upkeep_due = moment + _UPKEEP_SECONDS
            if moment >= self._strays_due:
                self._strays_due = moment + _STRAYS_SECONDS
                self._history.remove_strays(retention, time.time())
        if not database.error or self._restore_due == -math.inf:
            self._restore_due = moment + _RESTORE_SECONDS  # Long enough to be reported.
        elif moment >= self._restore_due:
            self._restore_due = moment + _RESTORE_SECONDS
            database.restore()
            self._history.refresh()


def _is_about(event: Event, incident: Incident) -> bool:
    return (event.camera, event.hazard) == (incident.camera, incident.hazard)


def _activity(event: Event) -> Activity:
    until = event.until and f"until {event.until.astimezone():%Y-%m-%d %H:%M %Z}"
    subject = event.camera or event.component or (event.model and f"model {event.model:.12}")
    return Activity(
        id=event.id,
        time=event.time,
        what=event.event,
        by=event.by,
        subject="alarm" if event.event == "test" else subject,
        detail=event.reason or event.verdict or until,
        incident=event.incident,
    )
