"""When an alarm that is on is announced again, so that it cannot hide a new fire."""

from fedfire.data.media.box import Box
from fedfire.model.detector.detector import logit_of
from fedfire.watch.alarms.events import Repeat
from fedfire.watch.settings import Camera

# Strength is the logit above the threshold. Beyond the maximum, differences are noise.
_STRONGER_BY = 3
_MAX_STRENGTH = 7
_LARGER_BY = 4  # Times the box's area.
_MIN_GAP_SECONDS = 10
_MAX_GAP_SECONDS = 160


class RepeatRule:
    """The rule by which one alarm is repeated, from when it went on.

    What the first two windows of frames after an announcement show counts as announced. Repeats
    for a change come ever further apart, so that a restless scene floods nobody.
    """

    def __init__(self, camera: Camera, now: float) -> None:
        self._camera = camera
        self._announced_at = now
        self._announced_strength = 0.0
        self._announced_boxes: list[Box] = []
        self._gap_seconds = 0.0
        self._settling_frames = 2 * camera.window_frames
        self._frames_below = 0
        self._frames_elsewhere = 0
        self._frames_larger = 0
        self._has_lapsed = False

    def lapse(self) -> None:
        """The next time that the frames would raise an alarm is news."""
        self._has_lapsed = True
        self._settling_frames = 0

    def observe(self, level: float, threshold: float, box: Box | None, now: float) -> Repeat | None:
        """``level`` is the alarm rule's, and ``box`` the last frame's."""
        if level < threshold:
            self._frames_below += 1
            if self._frames_below >= self._camera.window_frames:
                self.lapse()
            return None
        self._frames_below = 0

        strength = min(logit_of(level) - logit_of(threshold), _MAX_STRENGTH)
        repeat = None if self._settling_frames else self._change(strength, box)
        if repeat:
            if now < self._announced_at + self._gap_seconds:
                return None
            self._note_announcement(now)

        if self._settling_frames:
            self._settling_frames -= 1
            self._announced_strength = max(self._announced_strength, strength)
            if box:
                self._announced_boxes.append(box)
        return repeat

    def is_due(self, now: float) -> bool:
        """Whether the interval has passed. If so, the next one begins."""
        if not 0 < self._camera.repeat_seconds <= now - self._announced_at:
            return False
        self._announced_at = now
        self._gap_seconds /= 2
        return True

    def _change(self, strength: float, box: Box | None) -> Repeat | None:
        if box and self._announced_boxes:
            is_elsewhere = not any(box.overlaps(other) for other in self._announced_boxes)
            is_larger = _area(box) >= _LARGER_BY * max(map(_area, self._announced_boxes))
            self._frames_elsewhere = self._frames_elsewhere + 1 if is_elsewhere else 0
            self._frames_larger = self._frames_larger + 1 if is_larger else 0

        if self._has_lapsed:
            return "renewed"
        if strength >= self._announced_strength + _STRONGER_BY:
            return "stronger"
        if self._frames_larger >= self._camera.alarm_frames:
            return "stronger"
        if self._frames_elsewhere >= self._camera.alarm_frames:
            return "moved"
        return None

    def _note_announcement(self, now: float) -> None:
        if self._has_lapsed:
            self._announced_strength = 0
            self._announced_boxes = []
        self._announced_at = now
        self._gap_seconds = min(max(2 * self._gap_seconds, _MIN_GAP_SECONDS), _MAX_GAP_SECONDS)
        self._settling_frames = 2 * self._camera.window_frames
        self._announced_boxes = self._announced_boxes[-4 * self._settling_frames :]
        self._has_lapsed = False
        self._frames_elsewhere = 0
        self._frames_larger = 0


def _area(box: Box) -> float:
    return (box.right - box.left) * (box.bottom - box.top)
