"""Checks a new model against the active one, on the site's own held-out frames."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fedfire.core.arrays import Doubles, Integers
from fedfire.core.errors import FedfireError
from fedfire.data.media.images import UnreadableImageError, read_image
from fedfire.data.vocabulary import LABELS
from fedfire.model.detector.detector import Detector
from fedfire.model.detector.scoring import held_out_images
from fedfire.model.heads.metrics import Rates
from fedfire.watch.models.registry import ActiveModel
from fedfire.watch.scoring.frame_scorer import score
from fedfire.watch.settings import Camera, Check

MIN_PER_CLASS = 5


class PromotionGate:
    """The check that a new model must pass. It scores once, so that any thresholds can be tried."""

    def __init__(self, folder: Path, current: Detector, new: Detector) -> None:
        images = held_out_images(folder).found
        is_composite = any(image.kind == "composite" for image in images)
        self._frames = "composite held-out frames" if is_composite else "held-out frames"

        current_scores = []
        new_scores = []
        labels = []
        for image in images:
            try:
                pixels = np.asarray(read_image(image.path))
            except UnreadableImageError:
                continue
            current_scores.append(score(current, pixels))
            new_scores.append(score(new, pixels))
            labels.append(LABELS.index(image.label))
        self._current_scores: Doubles = np.array(current_scores)
        self._new_scores: Doubles = np.array(new_scores)
        self._labels: Integers = np.array(labels, np.int64)

        without, with_fire = np.bincount(self._labels, minlength=2)
        if min(without, with_fire) < MIN_PER_CLASS:
            raise FedfireError(
                f"{folder} has {with_fire} held-out frames with fire and {without} without, and "
                f"the check needs {MIN_PER_CLASS} of each; public pictures of fire will do."
            )

    def require(
        self, check: Check, current: ActiveModel, new: ActiveModel, cameras: Mapping[str, Camera]
    ) -> str:
        """Raises unless the new model holds up at every camera's threshold. Says how it did."""
        new_rates = []
        for name, camera in cameras.items():
            before = Rates.of(self._current_scores >= current.threshold(name, camera), self._labels)
            after = Rates.of(self._new_scores >= new.threshold(name, camera), self._labels)
            shortfall = _shortfall(check, before, after)
            if shortfall:
                raise FedfireError(
                    f"On the {self._frames}, at the threshold of {name}, {shortfall}."
                )
            new_rates.append(after)

        recall = min((rates.fire_recall or 0 for rates in new_rates), default=0)
        false_alarms = max((rates.false_alarm_rate or 0 for rates in new_rates), default=0)
        return (
            f"It held up on {len(self._labels)} {self._frames}: it finds {recall:.0%} of the "
            f"fires, and takes {false_alarms:.0%} of ordinary frames for fire."
        )


def _shortfall(check: Check, before: Rates, after: Rates) -> str | None:
    """Past a limit nothing may get worse, or each model could be a little worse than the last."""
    old_recall = before.fire_recall or 0
    new_recall = after.fire_recall or 0
    min_recall = max(old_recall - check.tolerance, min(old_recall, check.least_recall))
    if new_recall < min_recall:
        return f"it finds {new_recall:.0%} of the fires, and the active model {old_recall:.0%}"

    old_rate = before.false_alarm_rate or 0
    new_rate = after.false_alarm_rate or 0
    max_rate = min(old_rate + check.tolerance, max(old_rate, check.most_false_alarms))
    if new_rate > max_rate:
        return (
            f"it takes {new_rate:.0%} of ordinary frames for fire, "
            f"and the active model {old_rate:.0%}"
        )
    return None
