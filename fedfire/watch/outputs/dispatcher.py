"""Takes events from any thread without making it wait, stores them, and hands them to outputs."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from fedfire.core.errors import FedfireError
from fedfire.core.storage import read_record, write_record
from fedfire.watch.alarms.events import CameraState, Event, EventWithFrame, Repeat, SiteState
from fedfire.watch.alarms.snoozes import Snoozes
from fedfire.watch.health.worker import Worker
from fedfire.watch.observer import Observer
from fedfire.watch.outputs.base import Output
from fedfire.watch.outputs.outbox import Outbox
from fedfire.watch.outputs.sender import Sender
from fedfire.watch.pictures.disk_writer import DiskWriter
from fedfire.watch.pictures.snapshots import AlarmSnapshots

STDOUT = "stdout"
_STORE_SECONDS, _FAREWELL_SECONDS = 1, 3

log = logging.getLogger(__name__)


class Dispatcher:
    """``before`` is the site's state when the last watch ended; ``damage`` what it lost of that."""

    def __init__(self, state: Path, disk: DiskWriter, snapshots: AlarmSnapshots) -> None:
        self._folder, self._disk, self._snapshots = state, disk, snapshots
        self._file, self.before = state / "standings.json", SiteState()
        self.damage: str | None = None
        try:
            self.before = read_record(self._file, SiteState)
        except FileNotFoundError:
            pass
        except (FedfireError, OSError):
            self.damage = f"{self._file} was unreadable, so earlier alarms and faults are unknown"
        self._state, self._state_lock = SiteState(faults=self.before.faults), threading.Lock()
        self._alarms = {(own.camera, own.hazard): own for own in self.before.alarms}
        self._snoozes, self.observer = Snoozes(self.before.snoozes), Observer()
        self._jobs: deque[Callable[[], None]] = deque()
        self.senders: Mapping[str, Sender] = {}
        self.worker = Worker("events", self._run_jobs)

    @property
    def snoozes(self) -> Mapping[str, Event]:
        """By camera. Up to date before the observer or any output hears of a change."""
        return self._snoozes.active

    def site_state(self) -> SiteState:
        """What the events that outputs have been handed add up to."""
        with self._state_lock:
            return self._state

    def start(self, cameras: Mapping[str, CameraState], outputs: Mapping[str, Output]) -> None:
        self._publish([], {**cameras}, {})
        self.set_outputs(outputs)
        self._end_snoozes()
        self.publish(
            [EventWithFrame(_again(own, "restart")) for own in self._snoozes.active.values()]
        )
        self.worker.start()

    def publish(
        self,
        notices: Sequence[EventWithFrame],
        cameras: Mapping[str, CameraState | None] = {},
        faults: Mapping[str, str | None] = {},
    ) -> None:
        """With the states of cameras and components after these events. None removes one."""
        self._jobs.append(partial(self._publish, notices, cameras, faults))
        self.worker.wake()

    def set_outputs(self, changes: Mapping[str, Output | None]) -> None:
        """A changed output takes over the events that wait. None removes one."""
        for name, output in changes.items():
            if old := self.senders.get(name):
                old.stop()
            if not output:
                self.senders = {key: own for key, own in self.senders.items() if key != name}
                continue
            folder = None if name == STDOUT else self._folder / "outbox" / name
            sender = Sender(old.outbox if old else Outbox(name, folder, self._disk), output)
            self.damage = sender.outbox.damage or self.damage
            self.senders = {**self.senders, name: sender}
            sender.start()

    def drain_stdout(self) -> None:
        """However slow its reader is, since those events are kept nowhere else."""
        stdout = self.senders.get(STDOUT)
        while stdout and (self._jobs or stdout.outbox) and not stdout.is_failing:
            time.sleep(0.02)

    def close(self) -> None:
        deadline = time.monotonic() + _FAREWELL_SECONDS
        while time.monotonic() < deadline and (
            self._jobs or any(sender.outbox for sender in self.senders.values())
        ):
            time.sleep(0.02)
        self.worker.stop(_FAREWELL_SECONDS)
        for name, sender in self.senders.items():
            sender.stop()
            if sender.outbox and name != STDOUT:
                log.warning(
                    "Events kept for %s until the next start: %d.", name, len(sender.outbox)
                )

    def _run_jobs(self) -> float:
        self._end_snoozes()
        if not self._jobs:
            return 1
        try:
            self._jobs[0]()
        finally:
            self._jobs.popleft()
        return 0

    def _publish(
        self,
        notices: Sequence[EventWithFrame],
        cameras: Mapping[str, CameraState | None],
        faults: Mapping[str, str | None],
    ) -> None:
        noted = [self._noted(own) for notice in notices for own in self._with_sequels(notice)]
        for notice in noted:
            self.observer.notice(notice)
        events = [self._with_snapshot(notice) for notice in noted]
        # An output is not told of its own fault: that would only be one more event to fail on.
        entries = [
            (sender.outbox, sender.outbox.store(event))
            for event in events
            for name, sender in self.senders.items()
            if event.component != name and not event.snoozed
        ]
        state = self._state_after(events, cameras, faults)
        if state.model_dump() != self._state.model_dump():
            self._disk.submit(self._file, partial(write_record, self._file, state))
        if events:  # So that no output has an event which a crash would keep from the others.
            self._disk.flush(_STORE_SECONDS)
        with self._state_lock:
            for outbox, entry in entries:
                outbox.post(entry)
            self._state = state

    def _end_snoozes(self) -> None:
        over = self._snoozes.over(self._state.cameras, datetime.now(UTC), time.monotonic())
        if over:
            self._publish(
                [EventWithFrame(Event(event="resumed", camera=name)) for name in over], {}, {}
            )

    def _with_sequels(self, notice: EventWithFrame) -> list[EventWithFrame]:
        """An alarm that is on when its camera's snooze ends is announced at once."""
        if (event := notice.event).event != "resumed":
            return [notice]
        if event.camera not in self._snoozes.active:
            return []
        standing = (own for own in self._alarms.values() if own.camera == event.camera)
        return [notice, *(EventWithFrame(_again(own, "resumed")) for own in standing)]

    def _noted(self, notice: EventWithFrame) -> EventWithFrame:
        """A mere reminder and a clear belong to the incident before. Other alarms begin one."""
        event = self._snoozes.note(notice.event)
        if event.hazard:
            last = self._alarms.get((event.camera, event.hazard))
            is_news = event.is_alarm and (not last or event.repeat not in ("interval", "restart"))
            incident = event.id if is_news else last and (last.incident or last.id)
            event = event.model_copy(update={"incident": incident})
        return notice._replace(event=event)

    def _with_snapshot(self, notice: EventWithFrame) -> Event:
        event = notice.event
        if event.is_alarm and notice.pixels is None:  # A repeat, with no newer frame to show.
            last = self._alarms.get((event.camera, event.hazard), event)
            return event.model_copy(update={"snapshot": last.snapshot})
        try:
            return self._snapshots.attach(notice)
        except Exception:
            log.exception("An alarm goes out without its snapshot.")
            return event

    def _state_after(
        self,
        events: Sequence[Event],
        cameras: Mapping[str, CameraState | None],
        faults: Mapping[str, str | None],
    ) -> SiteState:
        watched = {name: own for name, own in {**self._state.cameras, **cameras}.items() if own}
        self._alarms |= {(event.camera, event.hazard): event for event in events if event.is_alarm}
        self._alarms = {
            (name, hazard): event
            for (name, hazard), event in self._alarms.items()
            if (own := watched.get(name or "")) and (own.alarm if hazard == "fire" else own.smoke)
        }
        return SiteState(
            cameras=watched,
            faults={name: own for name, own in {**self._state.faults, **faults}.items() if own},
            alarms=list(self._alarms.values()),
            snoozes=self._snoozes.active,
        )


def _again(event: Event, repeat: Repeat) -> Event:
    return Event(**event.model_dump(exclude={"id", "time", "repeat"}), repeat=repeat)
