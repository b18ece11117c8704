"""The stored description of a data set. It points to the images and holds none of them."""

import hashlib
import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from fedfire.core.arrays import Integers
from fedfire.core.errors import FedfireError
from fedfire.core.storage import Record, read_record
from fedfire.data.vocabulary import LABELS, LABELS_WITH_SMOKE, SPLITS, Kind, Label, Split

MANIFEST_FILE = "manifest.json"
IF_MOVED = "if the images have moved, run `fedfire data prepare` on them with the same --out"


Share = Annotated[float, Field(ge=0, le=1)]


class LabelledBox(BaseModel):
    """A publisher's box around flames or smoke: left, top, right and bottom, as shares."""

    model_config = ConfigDict(frozen=True)

    label: Label
    corners: tuple[Share, Share, Share, Share]


class Entry(BaseModel):
    """One usable image. A ``spare`` one was left over when the training split was balanced.

    ``unit`` names the incident, the clip or the camera's hour that a frame is from. ``period``
    is when an incident's event, or that hour, began and ended, in seconds since 1970.
    """

    model_config = ConfigDict(frozen=True)

    path: str = Field(pattern=r"^[^\x00]*$")
    sha256: str
    label: Label
    source: str
    split: Split | Literal["spare"]
    group: int
    brightness: float = Field(ge=0, le=1)
    bright_share: float = Field(ge=0, le=1)
    kind: Kind | None = Field(None, exclude_if=lambda kind: kind is None)
    unit: str | None = Field(None, exclude_if=lambda unit: unit is None)
    period: tuple[int, int] | None = Field(None, exclude_if=lambda period: period is None)
    boxes: tuple[LabelledBox, ...] = Field((), exclude_if=lambda boxes: not boxes)


class Remark(BaseModel):
    """A file that was skipped or is doubtful, and why."""

    path: str
    reason: str


class Manifest(Record):
    """A data set: its images with their labels and splits, and the files that are left out."""

    images: list[Entry]
    skipped: list[Remark]
    warnings: list[Remark]
    near_duplicates: int
    synthetic: bool

    @property
    def has_composites(self) -> bool:
        return any(entry.kind == "composite" for entry in self.images)

    def gaps(self) -> list[tuple[Split, Label]]:
        """The splits that lack fire or no fire, each with that class."""
        present = {(entry.split, entry.label) for entry in self.images}
        return [
            (split, label) for label in LABELS for split in SPLITS if (split, label) not in present
        ]

    def split(self, name: Split, labels: Collection[Label] = LABELS) -> list[Entry]:
        """Smoke is left out unless ``labels`` has it, since most recipes know only fire."""
        return [entry for entry in self.images if entry.split == name and entry.label in labels]

    def digest(self, labels: Collection[Label] = LABELS) -> str:
        """The same for the same images, labels, sources and splits, wherever the files lie."""
        facts = sorted(
            (entry.sha256, entry.label, entry.source, entry.split)
            for entry in self.images
            if entry.label in labels
        )
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def read_manifest(dataset: Path) -> Manifest:
    if not (dataset / MANIFEST_FILE).is_file():
        raise FedfireError(
            f"{dataset} is not a prepared data set; make one with "
            "`fedfire data prepare FOLDER --out DATASET`."
        )
    return read_record(dataset / MANIFEST_FILE, Manifest)


def class_numbers(entries: Sequence[Entry]) -> Integers:
    return np.array([LABELS_WITH_SMOKE.index(entry.label) for entry in entries], dtype=np.int64)


def origins_of(entries: Sequence[Entry]) -> list[str]:
    """Each image's incident, clip or hour. A still image's is its group, by the group's content."""
    first: dict[int, str] = {}
    for entry in entries:
        first[entry.group] = min(entry.sha256, first.get(entry.group, entry.sha256))
    return [entry.unit or first[entry.group] for entry in entries]


def located(dataset: Path) -> Manifest:
    """The manifest with absolute paths. One that holds its images stores relative ones."""
    manifest = read_manifest(dataset)
    images = [
        entry.model_copy(update={"path": str(dataset.absolute() / entry.path)})
        for entry in manifest.images
    ]
    return manifest.model_copy(update={"images": images})
