"""The clips, the parts of them that are scored, and who owns which camera."""

import csv
from dataclasses import dataclass
from pathlib import Path

from benchmarks.story.looks import Looks, looks_at
from fedfire.core.determinism import stream

SMALL, SMALL_ONSET = ("small-20", "small-10"), 3
SECONDS_TO_FIND = 8
SITES, OWNED_SHARE = 5, 2 / 3
# Clips of one scene lie in these two, so they count as one.
SAME_FOOTAGE = {
    "andrewssobral/lrslibrary": (
        "PacktPublishing/Learning-OpenCV-4-Computer-Vision-with-Python-Third-Edition"
    )
}


@dataclass(frozen=True)
class Clip:
    """An ordinary clip is the sites' past up to its ``middle``, and is tested after it."""

    path: Path
    repository: str
    middle: float
    looks: Looks

    @property
    def kind(self):
        return self.path.parent.name


def read_clips(folder, backbone, cache):
    with (folder / "clips.csv").open() as table:
        lines = [line for line in csv.DictReader(table) if line["label"] != "smoke"]
    for line in lines:
        path, seconds = folder / line["file"], float(line["seconds"])
        if line["label"] == "fire":
            onset = float(line["onset_seconds"])
            parts = {path: (onset, onset + SECONDS_TO_FIND)}
        else:
            small = (folder / kind / path.name for kind in SMALL)
            burning = SMALL_ONSET, SMALL_ONSET + SECONDS_TO_FIND
            parts = {path: (0, seconds)} | {own: burning for own in small if own.exists()}
        repository = SAME_FOOTAGE.get(line["repository"], line["repository"])
        for video, part in parts.items():
            yield Clip(video, repository, seconds / 2, looks_at(video, backbone, *part, cache))


def deal_cameras(clips, seed):
    """Each site's ordinary clips. A third of the repositories belongs to nobody."""
    ordinary = [clip for clip in clips if clip.kind == "none"]
    repositories = stream(seed, "owners").permutation(sorted({c.repository for c in ordinary}))
    owned = repositories[: round(OWNED_SHARE * len(repositories))]
    return [[c for c in ordinary if c.repository in owned[site::SITES]] for site in range(SITES)]
