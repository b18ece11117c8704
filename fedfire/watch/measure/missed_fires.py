"""What a raised threshold costs in fires, and when that is too much."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from fedfire.core.errors import FedfireError
from fedfire.core.progress import map_in_threads
from fedfire.data.dataset.manifest import MANIFEST_FILE
from fedfire.data.media.images import UnreadableImageError, images_among, read_image
from fedfire.model.detector.detector import Detector
from fedfire.model.detector.scoring import held_out_images
from fedfire.watch.scoring.frame_scorer import score

_MIN_FIRES = 5
_MAX_FIRES = 300
_MAX_UNMEASURED_THRESHOLD = 0.999


class Cost(BaseModel):
    """The cost of a raised threshold.

    Of so many ``fires``, the model's own threshold finds ``before``, and the new one ``after``.
    """

    fires: int
    before: int
    after: int

    @property
    def lost_share(self) -> float:
        return 1 - self.after / self.before


def fire_images(folder: Path) -> list[Path]:
    """A data set's held-out fires, a labelled folder's fires, or all of an unlabelled one."""
    try:
        labelled = held_out_images(folder).found
    except FedfireError:
        if (folder / MANIFEST_FILE).exists():
            raise
        labelled = []
    if not labelled:
        return images_among([folder])
    return [image.path for image in labelled if image.label == "fire"]


def fire_scores(detector: Detector, images: Sequence[Path]) -> list[float]:
    """Of these images or, without any, of the held-out fires that the model has recorded."""

    def score_of(path: Path) -> float | None:
        try:
            return score(detector, np.asarray(read_image(path)))
        except UnreadableImageError:
            return None

    chosen = images[:: len(images) // _MAX_FIRES + 1]
    outcomes = map_in_threads(score_of, chosen, "Scoring fires")
    scores = [outcome for outcome in outcomes if outcome is not None]
    recorded = detector.info.training.get("fire_scores")
    if scores or not isinstance(recorded, list):
        return scores
    return [value for value in recorded if isinstance(value, float)]


def cost_of(
    threshold: float, models_threshold: float, scores: Sequence[float], max_missed: float
) -> Cost | None:
    """None if there are too few fires to tell. Raises if it would blind the camera."""
    before = sum(fire >= models_threshold for fire in scores)
    after = sum(fire >= threshold for fire in scores)
    cost = Cost(fires=len(scores), before=before, after=after) if before >= _MIN_FIRES else None

    remedy = "mask what misleads the model, or train on those frames"
    if cost and cost.lost_share > max_missed:
        raise FedfireError(
            f"The footage calls for a threshold of {threshold:.8g}, which would miss "
            f"{before - after} of the {before} held-out fires that the model finds; {remedy}."
        )
    is_near_one = threshold > max(models_threshold, _MAX_UNMEASURED_THRESHOLD)
    if not cost and is_near_one and max_missed < 1:
        raise FedfireError(
            f"The footage calls for a threshold of {threshold:.8g}, so near 1 that the camera "
            f"would miss many fires (--fires measures how many); {remedy}."
        )
    return cost
