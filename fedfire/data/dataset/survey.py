"""Reads every image once, and keeps only what preparing needs to know of it."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fedfire.core.formatting import printable
from fedfire.core.progress import map_in_threads
from fedfire.data.dataset.duplicates import perceptual_hash
from fedfire.data.dataset.manifest import LabelledBox
from fedfire.data.dataset.scan import Found
from fedfire.data.dataset.synthetic import is_synthetic
from fedfire.data.media.images import UnreadableImageError, decode, read_content
from fedfire.data.vocabulary import SPLITS, reconciled

MIN_BRIGHT_LEVEL = 230


@dataclass(frozen=True)
class Surveyed:
    """A labelled image that could be read, with its hashes and its brightness."""

    found: Found
    sha256: str
    perceptual_hash: int
    brightness: float
    bright_share: float
    synthetic: bool
    boxes: tuple[LabelledBox, ...]


def survey(images: Sequence[Found]) -> tuple[list[Surveyed], list[tuple[Path, str]]]:
    """The readable images, one of each content, and the reason for each that is left out."""
    copies = defaultdict(list)
    skipped = []
    results = map_in_threads(_survey_one, images, "Reading images")
    for image, result in zip(images, results, strict=True):
        if isinstance(result, str):
            skipped.append((image.path, result))
        else:
            copies[result.sha256].append(result)

    kept = []
    for same in copies.values():
        label = reconciled({copy.found.label for copy in same})
        if not label:
            reason = "identical files have conflicting labels"
            skipped += [(copy.found.path, reason) for copy in same]
            continue
        labelled = [copy for copy in same if copy.found.label == label]
        best = max(labelled, key=_precedence)
        boxes = best.boxes or max((copy.boxes for copy in labelled), key=len)
        kept.append(replace(best, boxes=boxes))
        reason = f"an exact copy of {best.found.path}"
        skipped += [
            (copy.found.path, reason) for copy in same if copy is not best and not copy.found.kind
        ]
    return kept, skipped


def _precedence(copy: Surveyed) -> tuple[bool, int]:
    """A verdict stays. Of copies in a training and a test folder, the test image does."""
    return copy.found.kind == "verdict", SPLITS.index(copy.found.split or "train")


def _survey_one(found: Found) -> Surveyed | str:
    """Or the reason why it cannot be used."""
    if printable(found.path) != str(found.path):
        return "its name is not valid UTF-8"
    try:
        content = read_content(found.path)
        image = decode(content, found.path)
    except UnreadableImageError as error:
        return error.reason

    regions = ((label, region.shares(*image.size)) for label, region in found.boxes)
    boxes = tuple(
        LabelledBox(label=label, corners=corners) for label, corners in regions if corners
    )
    grey = image.convert("L")
    shares = np.array(grey.histogram()) / (grey.width * grey.height)
    return Surveyed(
        found,
        hashlib.sha256(content).hexdigest(),
        perceptual_hash(grey),
        brightness=round(float(shares @ np.arange(256)) / 255, 4),
        bright_share=round(float(shares[MIN_BRIGHT_LEVEL:].sum()), 4),
        synthetic=is_synthetic(image),
        boxes=boxes,
    )
