"""Picks frames at a steady rate from a video that has more of them."""

import math


class Beat:
    """A beat of one ``period``. It keeps its phase, but makes up for no pause."""

    def __init__(self, period: float) -> None:
        self.due_at = -math.inf
        self._period = period

    def is_due(self, seconds: float) -> bool:
        """A clock that has jumped back counts as due."""
        return not self.due_at - 2 * self._period < seconds < self.due_at - 1e-3

    def advance(self, seconds: float) -> None:
        is_on_the_beat = abs(seconds - self.due_at) < self._period
        self.due_at = (self.due_at if is_on_the_beat else seconds) + self._period

    def take(self, seconds: float) -> bool:
        """Whether a frame of that time is due. If so, the next is due a period later."""
        is_due = self.is_due(seconds)
        if is_due:
            self.advance(seconds)
        return is_due
