"""When scores become an alarm, and when it clears."""

from collections import deque

_CLEARING_ODDS = 0.5


class AlarmRule:
    """On once ``frames`` of the last ``window`` reach the threshold.

    Off once ``clear`` in a row are below half its odds. Only frames count, never time, so a
    camera that dies cannot clear its alarm.
    """

    def __init__(self, frames: int, window: int, clear: int, *, is_on: bool = False) -> None:
        self._frames, self._clear, self.is_on = frames, clear, is_on
        self._scores: deque[float] = deque(maxlen=window)
        self._quiet = 0

    @property
    def level(self) -> float:
        """The highest threshold at which the window would raise an alarm."""
        enough = len(self._scores) >= self._frames
        return sorted(self._scores)[-self._frames] if enough else 0

    def observe(self, score: float, threshold: float, *, may_clear: bool = True) -> bool:
        """Whether the alarm went on or off. A poor picture may raise it, but not clear it."""
        self._scores.append(score)
        self._quiet = self._quiet + may_clear if score < clearing_level(threshold) else 0
        was_on = self.is_on
        self.is_on = self.level >= threshold or (was_on and self._quiet < self._clear)
        return self.is_on != was_on


def clearing_level(threshold: float) -> float:
    return _CLEARING_ODDS * threshold / (1 - threshold + _CLEARING_ODDS * threshold)
