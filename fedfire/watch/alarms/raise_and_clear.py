"""One camera's alarm for flames or for smoke, from scores to events."""

import math
import os
from dataclasses import dataclass

from fedfire.core.arrays import Pixels
from fedfire.core.formatting import printable
from fedfire.data.media.box import Box
from fedfire.watch.alarms.alarm import AlarmRule
from fedfire.watch.alarms.events import (
    ALARM_KINDS,
    CLEAR_KINDS,
    Event,
    EventWithFrame,
    Hazard,
    Kind,
    Repeat,
)
from fedfire.watch.alarms.repeats import RepeatRule
from fedfire.watch.settings import Camera
from fedfire.watch.sources.frames import Frame

_RESTART_SECONDS = 3  # For fresh frames to confirm an alarm from before a restart.


@dataclass(frozen=True)
class Observation:
    """One frame's score for one hazard."""

    score: float
    threshold: float
    box: Box | None
    frame: Frame
    pixels: Pixels
    model: str


class HazardAlarm:
    """``last`` is the latest announcement while the alarm is on, also from before a restart."""

    def __init__(
        self, hazard: Hazard, name: str, camera: Camera, last: Event | None, now: float
    ) -> None:
        self._hazard, self._name, self._camera, self.last = hazard, name, camera, last
        self._rule = AlarmRule(
            camera.alarm_frames, camera.window_frames, camera.clear_frames, is_on=bool(last)
        )
        self._repeats = RepeatRule(camera, now)
        self._restart_due = now + _RESTART_SECONDS if last else math.inf
        self._evidence: Observation | None = None

    def observe(self, seen: Observation, now: float, *, may_clear: bool) -> list[EventWithFrame]:
        rule, is_restarting = self._rule, self._restart_due < math.inf
        changed = rule.observe(seen.score, seen.threshold, may_clear=may_clear)
        if changed and not rule.is_on:
            return self.clear(seen)
        if not rule.is_on:
            return []
        self._evidence = seen if seen.score >= seen.threshold else None
        if not self._evidence and rule.level >= seen.threshold and not changed:
            return []  # Wait for a frame that shows it.
        if changed or (is_restarting and rule.level >= seen.threshold):
            self._repeats = RepeatRule(self._camera, now)
            self._repeats.observe(rule.level, seen.threshold, seen.box, now)
            return [self._announce(seen, None if changed else "restart")]
        repeat = self._repeats.observe(rule.level, seen.threshold, seen.box, now)
        return [self._announce(seen, repeat)] if repeat else []

    def reminders(self, now: float) -> list[EventWithFrame]:
        """What is due by the clock, whether or not frames come."""
        if now >= self._restart_due:
            self._repeats.lapse()
            return [self._announce(self._evidence, "restart")]
        if self.last and self._repeats.is_due(now):
            return [self._announce(self._evidence, "interval")]
        return []

    def forget_frame(self) -> None:
        """The one that its next repeat would show, however long the camera has been dead."""
        self._evidence = None

    def clear(self, seen: Observation | None) -> list[EventWithFrame]:
        """Ends the alarm. One from before a restart is still repeated first."""
        notices = [self._announce(None, "restart")] if self._restart_due < math.inf else []
        self.last, self._evidence, self._rule.is_on = None, None, False
        return [*notices, EventWithFrame(self._event(CLEAR_KINDS[self._hazard], seen))]

    def _announce(self, seen: Observation | None, repeat: Repeat | None) -> EventWithFrame:
        """Without a frame that shows it, a repeat has the details of the last one that did."""
        self._restart_due, self._evidence = math.inf, None
        event = self._event(ALARM_KINDS[self._hazard], seen)
        if self.last and not seen:
            event = self.last.model_copy(update={"id": event.id, "time": event.time})
        self.last = event.model_copy(update={"repeat": repeat})
        return EventWithFrame(self.last, seen.pixels if seen else None)

    def _event(self, kind: Kind, seen: Observation | None) -> Event:
        if not seen:
            return Event(event=kind, camera=self._name)
        file, seconds = seen.frame.file, seen.frame.seconds
        return Event(
            event=kind,
            camera=self._name,
            probability=seen.score,
            threshold=seen.threshold,
            box=Box(*(round(side, 4) for side in seen.box)) if seen.box else None,
            file=file and printable(os.path.normpath(file)),
            seconds=round(seconds, 3) if file and seconds else None,
            model=seen.model,
        )
