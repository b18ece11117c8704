"""Decides which faults and recoveries are announced, so that nothing floods the operator."""

import math
from collections import deque
from typing import Literal

# For how long a cause is remembered, how often it may come freely, and the first hold after that.
_USUAL, _DARK = (3600, 3, 30), (12 * 3600, 1, 900)
_MAX_DOUBLINGS = 4


class FaultDamper:
    """A fault is never held back. Its recovery is, if the same cause keeps returning.

    A light on a motion switch, or a loose cable, thus gives one long fault instead of hundreds.
    ``announced`` is the reason of the fault that is open, also from before a restart.
    """

    def __init__(
        self, announced: str | None = None, least_hold: float = 0, first_hold: float = 0
    ) -> None:
        self.announced, self._least_hold = announced, least_hold
        self._open_causes: set[str] = set()
        self._history: deque[tuple[float, str]] = deque(maxlen=64)
        self._hold, self._well_since = max(least_hold, first_hold), math.inf

    def fail(self, cause: str, reason: str, now: float) -> Literal["fault"] | None:
        """News are the first fault, and each further cause before its recovery."""
        self.announced, self._well_since = reason, math.inf
        if cause in self._open_causes:
            return None
        self._open_causes.add(cause)
        self._history.append((now, cause))
        memory, free, hold = _DARK if cause == "dark" else _USUAL
        excess = sum(at > now - memory and own == cause for at, own in self._history) - free
        if excess > 0:
            self._hold = max(self._hold, hold * 2 ** min(excess - 1, _MAX_DOUBLINGS))
        return "fault"

    def work(self, now: float, *, at_once: bool = False) -> Literal["recovery"] | None:
        self._well_since = min(self._well_since, now)
        if self.announced is None or not (at_once or now >= self._well_since + self._hold):
            return None
        self.announced, self._open_causes, self._hold = None, set(), self._least_hold
        return "recovery"
