"""Decides which faults and recoveries are announced, so that nothing floods the operator."""

import math
from collections import deque
from typing import Literal, NamedTuple

_MAX_DOUBLINGS = 4
_MAX_REMEMBERED = 64
_RELAPSE_SECONDS = 5


class _Damping(NamedTuple):
    """How often a cause may return before its recovery is held back, and for how long at first."""

    memory_seconds: float
    free_returns: int
    first_hold_seconds: float


_USUAL = _Damping(memory_seconds=3600, free_returns=3, first_hold_seconds=30)
_DARK = _Damping(memory_seconds=12 * 3600, free_returns=1, first_hold_seconds=900)


class FaultDamper:
    """A filter for the faults and recoveries of one camera or component.

    A recovery is held back if the same cause keeps returning, so that a loose cable gives one long
    fault. Whoever has seen it work meanwhile must learn that it has failed again, so such a relapse
    is announced too, unless it is over within seconds.
    ``announced`` is the reason of the fault that is open, also from before a restart.
    """

    def __init__(
        self, announced: str | None = None, min_hold: float = 0, first_hold: float = 0
    ) -> None:
        self.announced = announced
        self._min_hold = min_hold
        self._hold = max(min_hold, first_hold)
        self._open_causes: set[str] = set()
        self._relapsed_at = math.inf
        self._history: deque[tuple[float, str]] = deque(maxlen=_MAX_REMEMBERED)
        self._working_since = math.inf

    def fail(self, cause: str, reason: str, now: float) -> Literal["fault"] | None:
        """The first fault is news, and so is each further cause or relapse before its recovery."""
        self.announced = reason
        if self._working_since < math.inf:
            self._relapsed_at = now
        self._working_since = math.inf
        if cause in self._open_causes and now < self._relapsed_at + _RELAPSE_SECONDS:
            return None
        self._relapsed_at = math.inf
        self._open_causes.add(cause)
        self._history.append((now, cause))

        damping = _DARK if cause == "dark" else _USUAL
        recent = [earlier for at, earlier in self._history if at > now - damping.memory_seconds]
        excess = recent.count(cause) - damping.free_returns
        if excess > 0:
            doublings = min(excess - 1, _MAX_DOUBLINGS)
            self._hold = max(self._hold, damping.first_hold_seconds * 2**doublings)
        return "fault"

    def work(self, now: float, *, at_once: bool = False) -> Literal["recovery"] | None:
        """It is news once the hold has passed, or if it is wanted ``at_once``."""
        self._working_since = min(self._working_since, now)
        is_held = not at_once and now < self._working_since + self._hold
        if self.announced is None or is_held:
            return None
        self.announced = None
        self._open_causes = set()
        self._hold = self._min_hold
        return "recovery"
