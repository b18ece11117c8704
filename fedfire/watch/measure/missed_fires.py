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

_MIN_FIRES, _MAX_FIRES = 5, 300
_HIGHEST_UNMEASURED = 0.999


class Cost(BaseModel):
    """Of so many ``fires``, the model's own threshold finds ``before``, and the new ``after``."""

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
    scores = [own for own in map_in_threads(score_of, chosen, "Scoring fires") if own is not None]
    recorded = detector.info.training.get("fire_scores")
    if scores or not isinstance(recorded, list):
        return scores
    return [own for own in recorded if isinstance(own, float)]


def cost_of(
    threshold: float, own_threshold: float, scores: Sequence[float], most_missed: float
) -> Cost | None:
    """None if there are too few fires to tell. Raises if it would blind the camera."""
    before, after = (sum(own >= level for own in scores) for level in (own_threshold, threshold))
    cost = Cost(fires=len(scores), before=before, after=after) if before >= _MIN_FIRES else None
    remedy = "mask what misleads the model, or train on those frames"
    if cost and cost.lost_share > most_missed:
        raise FedfireError(
            f"The footage calls for a threshold of {threshold:.8g}, which would miss "
            f"{before - after} of the {before} held-out fires that the model finds; {remedy}."
        )
    if not cost and threshold > max(own_threshold, _HIGHEST_UNMEASURED) and most_missed < 1:
        raise FedfireError(
            f"The footage calls for a threshold of {threshold:.8g}, so near 1 that the camera "
            f"would miss many fires (--fires measures how many); {remedy}."
        )
    return cost
