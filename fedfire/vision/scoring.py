"""Runs a detector over image files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from fedfire.data.images import UnreadableImageError, read_image
from fedfire.data.manifest import IF_MOVED, MANIFEST_FILE, Remark, read_manifest
from fedfire.data.scan import Found, Scan, scan
from fedfire.data.vocabulary import LABELS
from fedfire.errors import FedfireError
from fedfire.learning.metrics import Rates, rates_by_source
from fedfire.progress import map_in_threads
from fedfire.vision.detector import Detector, Prediction
from fedfire.vision.views import GREY, PLAIN, render


class Evaluation(BaseModel):
    overall: Rates
    by_source: dict[str, Rates]
    images: int
    skipped: list[Remark]


def predictions(
    detector: Detector, paths: Sequence[Path], view: str = PLAIN
) -> Iterator[Prediction | UnreadableImageError]:
    def predict(path: Path) -> Prediction | UnreadableImageError:
        try:
            return detector.predict(np.asarray(render(read_image(path), view, "")))
        except UnreadableImageError as error:
            return error

    return map_in_threads(predict, paths, "Scoring")


def evaluate(detector: Detector, folder: Path, *, grey: bool = False) -> Evaluation:
    labelled = held_out_images(folder)
    skipped, scored, alarms = list(labelled.skipped), [], []
    results = predictions(
        detector, [image.path for image in labelled.found], GREY if grey else PLAIN
    )
    for image, result in zip(labelled.found, results, strict=True):
        if isinstance(result, UnreadableImageError):
            skipped.append((image.path, result.reason))
        else:
            scored.append(image)
            alarms.append(result.fire)
    if not scored:
        cause = "".join(f" ({path}: {reason})" for path, reason in skipped[:1])
        is_dataset = bool(skipped) and (folder / MANIFEST_FILE).exists()
        remedy = IF_MOVED if is_dataset else "name another folder"
        raise FedfireError(f"{folder} has no image to test on{cause}; {remedy}.")
    labels = np.array([LABELS.index(image.label) for image in scored])
    return Evaluation(
        overall=Rates.of(np.array(alarms), labels),
        by_source=rates_by_source(np.array(alarms), labels, [image.source for image in scored]),
        images=len(scored),
        skipped=[Remark(path=str(path), reason=reason) for path, reason in skipped],
    )


def held_out_images(folder: Path) -> Scan:
    """All the labelled images of a folder, or the test split of a data set."""
    if not (folder / MANIFEST_FILE).exists():
        return scan([folder])
    entries = read_manifest(folder).split("test")
    return Scan([Found(Path(entry.path), entry.label, entry.source, "test") for entry in entries])
