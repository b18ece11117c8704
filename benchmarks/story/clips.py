"""The clips, the parts of them that are scored, and who owns which camera."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.story.looks import Looks, looks_at
from fedfire.core.determinism import stream
from fedfire.model.backbones.backbone import Backbone

SMALL = ("small-20", "small-10")
SMALL_ONSET = 3
SECONDS_TO_FIND = 8
SITES = 5
OWNED_SHARE = 2 / 3
# Clips of one scene lie in these two, so they count as one.
SAME_FOOTAGE = {
    "andrewssobral/lrslibrary": (
        "PacktPublishing/Learning-OpenCV-4-Computer-Vision-with-Python-Third-Edition"
    )
}


@dataclass(frozen=True)
class Clip:
    """A video with its looks. An ordinary one is a site's past up to ``middle``, then a test."""

    path: Path
    repository: str
    middle: float
    looks: Looks

    @property
    def kind(self) -> str:
        return self.path.parent.name


def read_clips(folder: Path, backbone: Backbone, cache: Path) -> Iterator[Clip]:
    with (folder / "clips.csv").open() as table:
        lines = [line for line in csv.DictReader(table) if line["label"] != "smoke"]
    for line in lines:
        path = folder / line["file"]
        seconds = float(line["seconds"])
        if line["label"] == "fire":
            onset = float(line["onset_seconds"])
            parts = {path: (onset, onset + SECONDS_TO_FIND)}
        else:
            small = (folder / kind / path.name for kind in SMALL)
            burning = SMALL_ONSET, SMALL_ONSET + SECONDS_TO_FIND
            parts = {path: (0, seconds)} | {video: burning for video in small if video.exists()}
        repository = SAME_FOOTAGE.get(line["repository"], line["repository"])
        for video, part in parts.items():
            yield Clip(video, repository, seconds / 2, looks_at(video, backbone, *part, cache))


def deal_cameras(clips: Sequence[Clip], seed: int) -> list[list[Clip]]:
    """Each site's ordinary clips. A third of the repositories belongs to nobody."""
    ordinary = [clip for clip in clips if clip.kind == "none"]
    names = sorted({clip.repository for clip in ordinary})
    repositories = stream(seed, "owners").permutation(names)
    owned = repositories[: round(OWNED_SHARE * len(repositories))]
    return [
        [clip for clip in ordinary if clip.repository in owned[site::SITES]]
        for site in range(SITES)
    ]
