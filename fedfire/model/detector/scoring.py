"""Runs a detector over image files."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field

from fedfire.core.errors import FedfireError
from fedfire.core.progress import map_in_threads
from fedfire.data.dataset.manifest import IF_MOVED, MANIFEST_FILE, Remark, located
from fedfire.data.dataset.scan import Found, Scan, scan
from fedfire.data.media.images import UnreadableImageError, read_image
from fedfire.data.vocabulary import LABELS, LABELS_WITH_SMOKE, Label
from fedfire.model.augment.views import GREY, PLAIN, render
from fedfire.model.detector.detector import Detector, Prediction
from fedfire.model.heads.metrics import Rates, SmokeRates, rates_by_source

_ONLY_FIRE = "it shows smoke without flames, and the model knows only fire"


class Evaluation(BaseModel):
    overall: Rates
    by_source: dict[str, Rates]
    images: int
    skipped: list[Remark]
    smoke: SmokeRates | None = Field(None, exclude_if=lambda rates: rates is None)
    composite: bool = Field(False, exclude_if=lambda is_composite: not is_composite)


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
    labelled = held_out_images(folder, LABELS_WITH_SMOKE if detector.has_verifier else LABELS)
    skipped, scored, alarms, smoke = list(labelled.skipped), [], [], []
    results = predictions(
        detector, [image.path for image in labelled.found], GREY if grey else PLAIN
    )
    for image, result in zip(labelled.found, results, strict=True):
        if isinstance(result, UnreadableImageError):
            skipped.append((image.path, result.reason))
        else:
            scored.append(image)
            alarms.append(result.fire)
            smoke.append(result.smoke)
    if not scored:
        cause = "".join(f" ({path}: {reason})" for path, reason in skipped[:1])
        is_dataset = bool(skipped) and (folder / MANIFEST_FILE).exists()
        remedy = IF_MOVED if is_dataset else "name another folder"
        raise FedfireError(f"{folder} has no image to test on{cause}; {remedy}.")
    labels = np.array([LABELS_WITH_SMOKE.index(image.label) for image in scored])
    return Evaluation(
        overall=Rates.of(np.array(alarms), labels),
        by_source=rates_by_source(np.array(alarms), labels, [image.source for image in scored]),
        images=len(scored),
        composite=any(image.kind == "composite" for image in scored),
        smoke=SmokeRates.of(np.array(smoke), labels) if detector.has_verifier else None,
        skipped=[Remark(path=str(path), reason=reason) for path, reason in skipped],
    )


def held_out_images(folder: Path, labels: Collection[Label] = LABELS) -> Scan:
    """All the images of a folder with these labels, or those of a data set's test split."""
    if not (folder / MANIFEST_FILE).exists():
        scanned = scan([folder])
        unknown = [(i.path, _ONLY_FIRE) for i in scanned.found if i.label not in labels]
        return Scan([i for i in scanned.found if i.label in labels], scanned.skipped + unknown)
    entries = located(folder).split("test", labels)
    return Scan([Found(Path(e.path), e.label, e.source, "test", e.kind) for e in entries])
