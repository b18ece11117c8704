"""A part of a camera's view, what the two stages last said of it, and when to look again."""

import math
from dataclasses import dataclass, field

from fedfire.arrays import Pixels
from fedfire.vision.box import Box
from fedfire.vision.detector import Logits
from fedfire.watch.verification import Urgency

NOTHING = Logits(-15, -15)

_DOUBT = 1.0  # A logit this close below a threshold deserves another look.
_SURPRISE = 2.0  # So does a screener's logit that has risen by this much since the last.
_CONFIRMATIONS = 3
_SUSPICIOUS_SECONDS, _LONGEST_SECONDS = 4, 16


@dataclass(eq=False)
class Place:
    """``view`` is what the networks are shown, and ``box`` what may be burning in it."""

    view: Box
    box: Box
    screened: Logits = NOTHING
    screened_at: float = -math.inf
    proposed_at: float = -math.inf
    asked_at: float = -math.inf
    picture: Pixels | None = None
    verdicts: tuple[Logits, Logits] = (NOTHING, NOTHING)
    _screened_when_asked: Logits = field(default=NOTHING, init=False)
    _grades: tuple[int, ...] = field(default=(0, 0), init=False)
    _streak: int = field(default=0, init=False)

    @property
    def is_suspicious(self) -> bool:
        return any(self._grades)

    @property
    def held(self) -> Logits:
        """What counts between looks: the lower of two verdicts, so that one alone is no alarm."""
        return Logits(*map(min, *self.verdicts))

    def asked(self, now: float) -> None:
        self.asked_at, self._screened_when_asked = now, self.screened

    def answered(self, verdict: Logits, picture: Pixels, thresholds: Logits) -> None:
        grades = tuple(
            (logit >= threshold - _DOUBT) + (logit >= threshold)
            for logit, threshold in zip(verdict, thresholds, strict=True)
        )
        self._streak = self._streak + 1 if grades == self._grades else 1
        self.verdicts, self.picture, self._grades = (self.verdicts[1], verdict), picture, grades

    def is_overdue(self, now: float) -> bool:
        """No budget may keep a verdict that holds up an alarm from being renewed."""
        return self.is_suspicious and now - self.asked_at >= _SUSPICIOUS_SECONDS

    def urgency(self, now: float, thresholds: Logits, *, is_of_interest: bool) -> Urgency | None:
        """Each time that the verifier finds nothing, the wait for a routine look doubles."""
        if self.is_suspicious and self._streak < _CONFIRMATIONS:
            return Urgency.CONFIRMATION
        stages = zip(self.screened, self._screened_when_asked, thresholds, strict=True)
        if any(logit >= max(threshold, before + _SURPRISE) for logit, before, threshold in stages):
            return Urgency.NEW
        wait = min(2.0 ** min(self._streak - 1, 8), _LONGEST_SECONDS)
        return Urgency.ROUTINE if is_of_interest and now - self.asked_at >= wait else None
