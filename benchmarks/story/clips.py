"""The clips, and who owns which camera."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.starter_clips import COMPOSITE_ONSET, COMPOSITES
from fedfire.core.determinism import stream
from tools.starter.clips import Clip, read_clips

SITES = 5
OWNED_SHARE = 2 / 3
# Clips of one scene lie in these two, so they count as one.
SAME_FOOTAGE = {
    "andrewssobral/lrslibrary": (
        "PacktPublishing/Learning-OpenCV-4-Computer-Vision-with-Python-Third-Edition"
    )
}


def clips_in(folder: Path) -> Iterator[Clip]:
    """Those of its table, and each ordinary one's copies with a flame laid in."""
    for clip in read_clips(folder):
        yield clip
        for kind in COMPOSITES if clip.label == "none" else ():
            video = folder / kind / clip.path.name
            if video.exists():
                yield replace(clip, path=video, label="fire", onset=COMPOSITE_ONSET)


def name_of(clip: Clip) -> str:
    return f"{clip.path.parent.name}/{clip.path.stem}"


def camera_of(clip: Clip) -> str:
    """A room with a flame laid in is that room's camera."""
    return f"{clip.path.parents[1].name}-{clip.path.stem}"


def deal_cameras(clips: Sequence[Clip], seed: int) -> list[list[Clip]]:
    """Each site's ordinary clips. A third of the repositories belongs to nobody."""
    ordinary = [clip for clip in clips if clip.label == "none"]
    repositories = stream(seed, "owners").permutation(sorted(set(map(_repository, ordinary))))
    owned = repositories[: round(OWNED_SHARE * len(repositories))]
    return [
        [clip for clip in ordinary if _repository(clip) in owned[site::SITES]]
        for site in range(SITES)
    ]


def _repository(clip: Clip) -> str:
    return SAME_FOOTAGE.get(clip.repository, clip.repository)
