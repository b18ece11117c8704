"""When an alarm that is on is announced again, so that it cannot hide a new fire."""

from fedfire.data.media.box import Box
from fedfire.model.detector.detector import logit_of
from fedfire.watch.alarms.events import Repeat
from fedfire.watch.settings import Camera

# Strength is the logit above the threshold. Beyond the cap, differences are noise.
_STRONGER, _STRONGEST = 3, 7
_LARGER = 4  # Times the box's area.
_FIRST_GAP_SECONDS, _LONGEST_GAP_SECONDS = 10, 160


class RepeatRule:
    """One alarm's, from when it went on.

    What the first two windows of frames after an announcement show counts as announced. Repeats
    for a change come ever further apart, so that a restless scene floods nobody.
    """

    def __init__(self, camera: Camera, now: float) -> None:
        self._camera, self._announced_at = camera, now
        self._gap, self._settling = 0.0, 2 * camera.window_frames
        self._strength = 0.0
        self._boxes: list[Box] = []
        self._frames_below = self._frames_elsewhere = self._frames_larger = 0
        self._has_lapsed = False

    def lapse(self) -> None:
        """The next time that the frames would raise an alarm is news."""
        self._has_lapsed, self._settling = True, 0

    def observe(self, level: float, threshold: float, box: Box | None, now: float) -> Repeat | None:
        """``level`` is the alarm rule's, and ``box`` the last frame's."""
        if level < threshold:
            self._frames_below += 1
            if self._frames_below >= self._camera.window_frames:
                self.lapse()
            return None
        strength, self._frames_below = min(logit_of(level) - logit_of(threshold), _STRONGEST), 0
        repeat = None if self._settling else self._change(strength, box)
        if repeat and now < self._announced_at + self._gap:
            return None
        if repeat:
            self._gap = min(max(2 * self._gap, _FIRST_GAP_SECONDS), _LONGEST_GAP_SECONDS)
            self._announced(now)
        if self._settling:
            self._settling -= 1
            self._strength = max(self._strength, strength)
            self._boxes += [box] if box else []
        return repeat

    def is_due(self, now: float) -> bool:
        """Whether the interval has passed. If so, the next one begins."""
        if not 0 < self._camera.repeat_seconds <= now - self._announced_at:
            return False
        self._announced_at, self._gap = now, self._gap / 2
        return True

    def _change(self, strength: float, box: Box | None) -> Repeat | None:
        if box and self._boxes:
            is_elsewhere = not any(box.overlaps(other) for other in self._boxes)
            is_larger = _area(box) >= _LARGER * max(map(_area, self._boxes))
            self._frames_elsewhere = self._frames_elsewhere + 1 if is_elsewhere else 0
            self._frames_larger = self._frames_larger + 1 if is_larger else 0
        enough = self._camera.alarm_frames
        if self._has_lapsed:
            return "renewed"
        if strength >= self._strength + _STRONGER or self._frames_larger >= enough:
            return "stronger"
        return "moved" if self._frames_elsewhere >= enough else None

    def _announced(self, now: float) -> None:
        if self._has_lapsed:
            self._strength, self._boxes = 0, []
        self._announced_at, self._settling = now, 2 * self._camera.window_frames
        self._boxes = self._boxes[-4 * self._settling :]
        self._has_lapsed, self._frames_elsewhere, self._frames_larger = False, 0, 0


def _area(box: Box) -> float:
    return (box.right - box.left) * (box.bottom - box.top)
