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
    """Scores once, so that any thresholds can be tried."""

    def __init__(self, folder: Path, current: Detector, new: Detector) -> None:
        rows, labels = [], []
        images = held_out_images(folder).found
        is_composite = any(image.kind == "composite" for image in images)
        self._frames = "composite held-out frames" if is_composite else "held-out frames"
        for image in images:
            try:
                pixels = np.asarray(read_image(image.path))
            except UnreadableImageError:
                continue
            rows.append([score(current, pixels), score(new, pixels)])
            labels.append(LABELS.index(image.label))
        self._labels: Integers = np.array(labels, np.int64)
        without, with_fire = np.bincount(self._labels, minlength=2)
        if min(without, with_fire) < MIN_PER_CLASS:
            raise FedfireError(
                f"{folder} has {with_fire} held-out frames with fire and {without} without, and "
                f"the check needs {MIN_PER_CLASS} of each; public pictures of fire will do."
            )
        self._scores: Doubles = np.array(rows)

    def require(
        self, check: Check, current: ActiveModel, new: ActiveModel, cameras: Mapping[str, Camera]
    ) -> str:
        """Raises unless the new model holds up at every camera's threshold. Says how it did."""
        rates = []
        for name, camera in cameras.items():
            thresholds = [active_model.threshold(name, camera) for active_model in (current, new)]
            before, after = (Rates.of(own, self._labels) for own in (self._scores >= thresholds).T)
            if fault := _shortfall(check, before, after):
                raise FedfireError(f"On the {self._frames}, at the threshold of {name}, {fault}.")
            rates.append(after)
        finds = min((own.fire_recall or 0 for own in rates), default=0)
        errs = max((own.false_alarm_rate or 0 for own in rates), default=0)
        return (
            f"It held up on {len(self._labels)} {self._frames}: it finds {finds:.0%} of the "
            f"fires, and takes {errs:.0%} of ordinary frames for fire."
        )


def _shortfall(check: Check, before: Rates, after: Rates) -> str | None:
    """Past a limit nothing may get worse, or each model could be a little worse than the last."""
    found, finds = before.fire_recall or 0, after.fire_recall or 0
    if finds < max(found - check.tolerance, min(found, check.least_recall)):
        return f"it finds {finds:.0%} of the fires, and the active model {found:.0%}"
    erred, errs = before.false_alarm_rate or 0, after.false_alarm_rate or 0
    if errs > min(erred + check.tolerance, max(erred, check.most_false_alarms)):
        return f"it takes {errs:.0%} of ordinary frames for fire, and the active model {erred:.0%}"
    return None
