"""A part of a camera's view, what the two stages last said of it, and when to look again."""

import math
from enum import IntEnum

import numpy as np

from fedfire.core.arrays import Pixels
from fedfire.data.media.box import Box
from fedfire.model.detector.detector import Logits
from fedfire.watch.scoring.verification import Urgency

NOTHING = Logits(-15, -15)

_DOUBT = 1.0  # A logit this close below a threshold deserves another look.
_SURPRISE = 2.0  # So does a screener's logit that has risen by this much since the last.
_OF_INTEREST = 2.5  # A screener's logit this close below a threshold is worth a routine look.
_PLAIN = 2.0  # A verdict this far above the threshold is plain, if the screener agrees.
_CONFIRMATIONS = 3
_STAYING_SECONDS = 1.4
_SUSPICIOUS_SECONDS = 4
_PLAIN_SECONDS = 8
_MAX_ROUTINE_SECONDS = 16


class _Grade(IntEnum):
    """Where a verdict's logit lies against its threshold."""

    BELOW = 0
    IN_DOUBT = 1
    ABOVE = 2


class Place:
    """The whole frame or a close-up, with the two stages' last words on it.

    ``view`` is what the networks are shown, and ``box`` what may be burning in it. ``screened`` is
    the screener's last word, and ``verdict`` the verifier's, which it gave on ``picture``.
    """

    def __init__(self, view: Box, box: Box) -> None:
        self.view = view
        self.box = box
        self.screened = NOTHING
        self.verdict = NOTHING
        self.picture: Pixels | None = None
        self.proposed_at = -math.inf
        self.screened_at = -math.inf
        self.asked_at = -math.inf
        self._earlier_verdict = NOTHING
        self._screened_when_asked = NOTHING
        self._anchor: Box | None = None
        self._anchored_at = math.inf
        self._grades = [_Grade.BELOW, _Grade.BELOW]  # For flames and for smoke.
        self._streak = 0  # Of verdicts with these grades.
        self._is_unconfirmed = False
        self._thresholds = Logits(math.inf, math.inf)

    @property
    def is_suspicious(self) -> bool:
        return max(self._grades) > _Grade.BELOW

    @property
    def is_plainly_burning(self) -> bool:
        threshold = self._thresholds.fire
        return self.verdict.fire >= threshold + _PLAIN and self.screened.fire >= threshold

    @property
    def held(self) -> Logits:
        """What counts between looks: the lower of two verdicts, so that a slip is no alarm.

        Plain flames count while their second verdict waits in the queue, as when many rooms burn.
        """
        fire = min(self._earlier_verdict.fire, self.verdict.fire)
        smoke = min(self._earlier_verdict.smoke, self.verdict.smoke)
        return Logits(self.verdict.fire if self.is_plainly_burning else fire, smoke)

    def proposed(self, view: Box, box: Box, now: float) -> None:
        is_recent = now - self.proposed_at <= _STAYING_SECONDS
        if not (is_recent and self._anchor and self._anchor.overlaps(box)):
            self._anchor = box
            self._anchored_at = now
        self.view = view
        self.box = box
        self.proposed_at = now

    def asked(self, now: float) -> None:
        self.asked_at = now
        self._screened_when_asked = self.screened

    def answered(self, verdict: Logits, picture: Pixels, thresholds: Logits) -> None:
        grades = [_grade(verdict.fire, thresholds.fire), _grade(verdict.smoke, thresholds.smoke)]
        self._is_unconfirmed = any(
            new is _Grade.ABOVE and old is not _Grade.ABOVE
            for new, old in zip(grades, self._grades, strict=True)
        )
        self._streak = self._streak + 1 if grades == self._grades else 1
        self._grades = grades
        self._thresholds = thresholds
        self._earlier_verdict = self.verdict
        self.verdict = verdict
        self.picture = picture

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

        # Flames stay where they are, and people do not.
        stays = self.proposed_at - self._anchored_at >= _STAYING_SECONDS
        margins = np.subtract(self.screened, thresholds)
        has_risen = np.subtract(self.screened, self._screened_when_asked) >= _SURPRISE
        min_margin = -_OF_INTEREST if stays else 0
        if (has_risen & (margins >= min_margin)).any():
            return Urgency.NEW

        wait = min(2.0 ** min(self._streak - 1, 8), _MAX_ROUTINE_SECONDS)
        is_of_interest = has_changed or stays or margins.max() >= -_OF_INTEREST
        if is_of_interest and now - self.asked_at >= wait:
            return Urgency.ROUTINE
        return None


def _grade(logit: float, threshold: float) -> _Grade:
    if logit >= threshold:
        return _Grade.ABOVE
    return _Grade.IN_DOUBT if logit >= threshold - _DOUBT else _Grade.BELOW
