"""Counts and brightness of a data set, by source and class."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean, pstdev

from pydantic import BaseModel

from fedfire.data.dataset.manifest import Entry, Manifest
from fedfire.data.vocabulary import LABELS_WITH_SMOKE, SPLITS, Label


class Statistics(BaseModel):
    """The counts and brightness of one class, in one source or in all.

    Brightness runs from 0 to 1, and ``bright_share`` is the share of pixels above 0.9.
    """

    source: str | None
    label: Label
    images: int
    splits: dict[str, int]
    brightness: float
    brightness_deviation: float
    bright_share: float


def statistics(manifest: Manifest) -> list[Statistics]:
    """A row for each source and class, then one for each class, without a source."""
    sources = sorted({entry.source for entry in manifest.images})
    rows = []
    for source in [*sources, None]:
        for label in sorted(LABELS_WITH_SMOKE):
            entries = [
                entry
                for entry in manifest.images
                if entry.label == label and source in {entry.source, None}
            ]
            if entries:
                rows.append(_row(source, label, entries))
    return rows


def _row(source: str | None, label: Label, entries: Sequence[Entry]) -> Statistics:
    splits: Counter[str] = Counter(entry.split for entry in entries)
    return Statistics(
        source=source,
        label=label,
        images=len(entries),
        splits={split: splits[split] for split in (*SPLITS, "spare")},
        brightness=fmean(entry.brightness for entry in entries),
        brightness_deviation=pstdev([entry.brightness for entry in entries]),
        bright_share=fmean(entry.bright_share for entry in entries),
    )
