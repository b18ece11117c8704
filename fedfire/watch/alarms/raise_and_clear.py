"""Where a camera's scores raise an alarm, and where that alarm clears."""

import math
import os
from collections import deque
from dataclasses import dataclass

from fedfire.core.arrays import Pixels
from fedfire.core.formatting import printable
from fedfire.data.media.box import Box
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

_CLEARING_ODDS = 0.5
_RESTART_SECONDS = 3  # For fresh frames to confirm an alarm from before a restart.


def clearing_level(threshold: float) -> float:
    """The score with half the threshold's odds. Frames below it are quiet."""
    return _CLEARING_ODDS * threshold / (1 - threshold + _CLEARING_ODDS * threshold)


class AlarmRule:
    """The rule by which a run of scores switches an alarm on and off.

    It goes on once ``alarm_frames`` of the last ``window_frames`` reach the threshold, and off once
    ``clear_frames`` in a row are quiet. Only a frame can do either, so a camera that dies cannot
    clear its alarm.
    """

    def __init__(
        self, alarm_frames: int, window_frames: int, clear_frames: int, *, is_on: bool = False
    ) -> None:
        self.is_on = is_on
        self._alarm_frames = alarm_frames
        self._clear_frames = clear_frames
        self._scores: deque[float] = deque(maxlen=window_frames)
        self._quiet_frames = 0.0

    @property
    def level(self) -> float:
        """The highest threshold at which the window would raise an alarm."""
        if len(self._scores) < self._alarm_frames:
            return 0
        return sorted(self._scores)[-self._alarm_frames]

    def observe(self, score: float, threshold: float, clearing_frames: float = 1) -> bool:
        """Whether the alarm went on or off.

        A quiet frame counts as ``clearing_frames``: none if it is a poor picture, and more than one
        if it ends a pause. The pause counts only if the frame before it was quiet too.
        """
        quiet_level = clearing_level(threshold)
        if score >= quiet_level:
            self._quiet_frames = 0
        elif self._scores and self._scores[-1] < quiet_level:
            self._quiet_frames += clearing_frames
        else:
            self._quiet_frames += min(clearing_frames, 1)
        self._scores.append(score)

        was_on = self.is_on
        is_held = was_on and self._quiet_frames < self._clear_frames
        self.is_on = self.level >= threshold or is_held
        return self.is_on != was_on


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
    """One camera's alarm for flames or for smoke, which turns observations into events.

    ``last`` is its latest announcement while it is on, also from before a restart.
    """

    def __init__(
        self, hazard: Hazard, name: str, camera: Camera, last: Event | None, now: float
    ) -> None:
        self.last = last
        self._hazard = hazard
        self._name = name
        self._camera = camera
        self._rule = AlarmRule(
            camera.alarm_frames, camera.window_frames, camera.clear_frames, is_on=bool(last)
        )
        self._repeats = RepeatRule(camera, now)
        self._restart_due_at = now + _RESTART_SECONDS if last else math.inf
        self._evidence: Observation | None = None  # The frame that its next repeat will show.

    def observe(
        self, seen: Observation, now: float, clearing_frames: float
    ) -> list[EventWithFrame]:
        has_switched = self._rule.observe(seen.score, seen.threshold, clearing_frames)
        if not self._rule.is_on:
            return self.clear(seen) if has_switched else []

        level = self._rule.level
        is_confirmed = level >= seen.threshold
        self._evidence = seen if seen.score >= seen.threshold else None
        if is_confirmed and not self._evidence and not has_switched:
            return []  # Wait for a frame that shows it.

        if has_switched or (self._is_restarting and is_confirmed):
            self._repeats = RepeatRule(self._camera, now)
            self._repeats.observe(level, seen.threshold, seen.box, now)
            return [self._announce(seen, None if has_switched else "restart")]

        repeat = self._repeats.observe(level, seen.threshold, seen.box, now)
        return [self._announce(seen, repeat)] if repeat else []

    def reminders(self, now: float) -> list[EventWithFrame]:
        """What is due by the clock, whether or not frames come."""
        if now >= self._restart_due_at:
            self._repeats.lapse()
            return [self._announce(self._evidence, "restart")]
        if self.last and self._repeats.is_due(now):
            return [self._announce(self._evidence, "interval")]
        return []

    def clear(self, seen: Observation | None) -> list[EventWithFrame]:
        """Ends the alarm. One from before a restart is still repeated first."""
        notices = []
        if self._is_restarting:
            notices.append(self._announce(None, "restart"))
        notices.append(EventWithFrame(self._event(CLEAR_KINDS[self._hazard], seen)))

        self.last = None
        self._evidence = None
        self._rule.is_on = False
        return notices

    def forget_frame(self) -> None:
        """Drops the frame that its next repeat would show, however long the camera is dead."""
        self._evidence = None

    @property
    def _is_restarting(self) -> bool:
        return self._restart_due_at < math.inf

    def _announce(self, seen: Observation | None, repeat: Repeat | None) -> EventWithFrame:
        """Without a frame that shows it, a repeat has the details of the last one that did."""
        self._restart_due_at = math.inf
        self._evidence = None
        event = self._event(ALARM_KINDS[self._hazard], seen)
        if self.last and not seen:
            event = self.last.model_copy(update={"id": event.id, "time": event.time})
        self.last = event.model_copy(update={"repeat": repeat})
        return EventWithFrame(self.last, seen.pixels if seen else None)

    def _event(self, kind: Kind, seen: Observation | None) -> Event:
        if not seen:
            return Event(event=kind, camera=self._name)
        file = seen.frame.file
        seconds = seen.frame.seconds
        return Event(
            event=kind,
            camera=self._name,
            probability=seen.score,
            threshold=seen.threshold,
            box=Box(*(round(side, 4) for side in seen.box)) if seen.box else None,
            file=printable(os.path.normpath(file)) if file else None,
            seconds=round(seconds, 3) if file and seconds else None,
            model=seen.model,
        )
