"""What a site makes of a model's scores on one camera: its floor, and the operator's verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedfire.core.arrays import Pixels, Vector
from fedfire.data.media.box import WHOLE, Box
from fedfire.model.detector.detector import Detector, Logits, Look
from fedfire.watch.alarms.events import Hazard
from fedfire.watch.scoring.floor import MAX_LOWERING, Floor

_MIN_COSINE = 0.88
_MAX_RISE = 1.5  # Of the logit. A flame beside a lamp looks much like the lamp, but scores higher.


@dataclass(frozen=True)
class FalseAlarm:
    """One ``view`` of a frame whose alarm was judged false, as the active model sees it."""

    hazard: Hazard
    view: Box
    look: Look

    def explains(self, view: Box, look: Look) -> bool:
        """Whether that is the same thing in the same place. Small close-ups jitter."""
        is_same_kind_of_view = (view == WHOLE) == (self.view == WHOLE)
        rise = getattr(look.logits, self.hazard) - getattr(self.look.logits, self.hazard)
        return (
            view.overlaps(self.view)
            and is_same_kind_of_view
            and rise <= _MAX_RISE
            and _cosine(look.features, self.look.features) >= _MIN_COSINE
        )


@dataclass
class Corrections:
    """A camera's floor and false alarms, through which it asks a detector's two stages."""

    floor: Floor | None = None
    false_alarms: Sequence[FalseAlarm] = ()

    def screen(self, detector: Detector, picture: Pixels) -> Logits:
        if not self.floor:
            return detector.screen(picture)
        look = detector.look(picture, verify=False)
        screener_floor, _ = self.floor.logits(look.features[None])
        return Logits(*np.fmax(look.logits, screener_floor[0]).tolist())

    def verify(self, detector: Detector, view: Box, picture: Pixels) -> Logits:
        """What a known false alarm explains falls to the floor, and nothing falls below it."""
        if not (self.floor or self.false_alarms):
            return detector.verify(picture)
        look = detector.look(picture)
        logits = np.array(look.logits)
        if self.floor:
            _, verifier_floor = self.floor.logits(look.features[None])
            floor = verifier_floor[0]
        else:
            floor = logits - MAX_LOWERING

        seen = self._as_the_starter_sees(look)
        explained = {
            alarm.hazard
            for alarm in self.false_alarms
            if view.overlaps(alarm.view)
            and replace(alarm, look=self._as_the_starter_sees(alarm.look)).explains(view, seen)
        }
        is_explained = [hazard in explained for hazard in Logits._fields]
        return Logits(*np.where(is_explained, floor, np.fmax(logits, floor)).tolist())

    def _as_the_starter_sees(self, look: Look) -> Look:
        """Stored looks outlast the model that took them."""
        if not self.floor:
            return look
        _, verifier_floor = self.floor.logits(look.features[None])
        return Look(Logits(*verifier_floor[0].tolist()), look.features)


def _cosine(one: Vector, other: Vector) -> float:
    other = other.astype(np.float32)
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-12))
