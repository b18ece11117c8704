"""A part of a camera's view, what the two stages last said of it, and when to look again."""

import math
from dataclasses import dataclass, field

import numpy as np

from fedfire.core.arrays import Pixels
from fedfire.data.media.box import Box
from fedfire.model.detector.detector import Logits
from fedfire.watch.scoring.verification import Urgency

NOTHING = Logits(-15, -15)

_DOUBT = 1.0  # A logit this close below a threshold deserves another look.
_SURPRISE = 2.0  # So does a screener's logit that has risen by this much since the last.
_OF_INTEREST = 2.5  # A screener's logit this close below a threshold is worth a routine look.
_CLEAR = 2.0  # A verdict this far above the threshold is plain, if the screener agrees.
_CONFIRMATIONS = 3
_ABOVE = 2  # A verdict's grade. It is 1 if in doubt, and otherwise 0.
_STAYING = 1.4  # Seconds.
_SUSPICIOUS_SECONDS, _PLAIN_SECONDS, _LONGEST_SECONDS = 4, 8, 16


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
    _anchor: Box | None = field(default=None, init=False)
    _anchored_at: float = field(default=math.inf, init=False)
    _screened_when_asked: Logits = field(default=NOTHING, init=False)
    _grades: tuple[int, ...] = field(default=(0, 0), init=False)
    _streak: int = field(default=0, init=False)
    _is_unconfirmed: bool = field(default=False, init=False)
    _thresholds: Logits = field(default=Logits(math.inf, math.inf), init=False)

    @property
    def is_suspicious(self) -> bool:
        return any(self._grades)

    @property
    def is_plainly_burning(self) -> bool:
        threshold = self._thresholds.fire
        return self.verdicts[1].fire >= threshold + _CLEAR and self.screened.fire >= threshold

    @property
    def held(self) -> Logits:
        """What counts between looks: the lower of two verdicts, so that a slip is no alarm.

        Plain flames count while their second verdict waits in the queue, as when many rooms burn.
        """
        lower = Logits(*map(min, *self.verdicts))
        return lower._replace(fire=self.verdicts[1].fire) if self.is_plainly_burning else lower

    def proposed(self, view: Box, box: Box, now: float) -> None:
        stays = self._anchor and self._anchor.overlaps(box) and now - self.proposed_at <= _STAYING
        if not stays:
            self._anchor, self._anchored_at = box, now
        self.view, self.box, self.proposed_at = view, box, now

    def asked(self, now: float) -> None:
        self.asked_at, self._screened_when_asked = now, self.screened

    def answered(self, verdict: Logits, picture: Pixels, thresholds: Logits) -> None:
        grades = tuple(
            (logit >= threshold - _DOUBT) + (logit >= threshold)
            for logit, threshold in zip(verdict, thresholds, strict=True)
        )
        self._thresholds = thresholds
        pairs = zip(grades, self._grades, strict=True)
        self._is_unconfirmed = any(new == _ABOVE > old for new, old in pairs)
        self._streak = self._streak + 1 if grades == self._grades else 1
        self.verdicts, self.picture, self._grades = (self.verdicts[1], verdict), picture, grades

    def is_overdue(self, now: float) -> bool:
        """No budget may delay the second verdict of an alarm, or the renewal of one."""
        lasts = _PLAIN_SECONDS if self.is_plainly_burning else _SUSPICIOUS_SECONDS
        return self._is_unconfirmed or (self.is_suspicious and now - self.asked_at >= lasts)

    def urgency(self, now: float, thresholds: Logits, *, has_changed: bool) -> Urgency | None:
        """Each time that the verifier finds nothing, the wait for a routine look doubles."""
        if self.is_plainly_burning and not self._is_unconfirmed:
            return None
        if self.is_suspicious and self._streak < _CONFIRMATIONS:
            return Urgency.CONFIRMATION
        margins = np.subtract(self.screened, thresholds)
        has_risen = np.subtract(self.screened, self._screened_when_asked) >= _SURPRISE
        stays = self.proposed_at - self._anchored_at >= _STAYING  # Flames do, and people do not.
        if (has_risen & (margins >= (-_OF_INTEREST if stays else 0))).any():
            return Urgency.NEW
        wait = min(2.0 ** min(self._streak - 1, 8), _LONGEST_SECONDS)
        is_of_interest = has_changed or stays or margins.max() >= -_OF_INTEREST
        return Urgency.ROUTINE if is_of_interest and now - self.asked_at >= wait else None
