"""Scores a head on the clips' looks, above the floor, as a watch does."""

from collections.abc import Collection, Sequence

import numpy as np

from benchmarks.story.clips import Clip
from benchmarks.story.looks import Looks
from fedfire.core.arrays import Doubles, Integers, Matrix, Vector
from fedfire.model.detector.heads_file import STARTER_FILE, read_heads
from fedfire.model.heads.two_stage_head import TwoStageHead
from fedfire.watch.scoring.floor import Floor

STARTER, STARTER_INFO = read_heads(STARTER_FILE)
FLOOR = Floor.under(STARTER_INFO)


def flame_logits(weights: Vector, features: Matrix, *, floored: bool = True) -> Doubles:
    assert isinstance(STARTER.head, TwoStageHead)
    assert FLOOR
    _, verified = STARTER.head.logits(weights, features)
    _, floor = FLOOR.logits(features)
    logits: Doubles = np.fmax(verified, floor if floored else -np.inf)[:, 0]
    return logits


def strongest_looks(
    weights: Vector, looks: Looks, *, floored: bool = True
) -> tuple[Integers, Doubles]:
    """For each frame, the row of its highest look, and that look's logit."""
    logits = flame_logits(weights, looks.features, floored=floored) - looks.margins
    rows = []
    for frame in np.unique(looks.frames):
        of_the_frame = np.flatnonzero(looks.frames == frame)
        rows.append(of_the_frame[logits[of_the_frame].argmax()])
    return np.array(rows), logits[rows]


def levels(
    weights: Vector, clips: Sequence[Clip], kinds: Collection[str], *, floored: bool = True
) -> Doubles:
    """The highest threshold at which each such clip is found: in two seconds running."""
    highest = []
    for clip in clips:
        if clip.kind in kinds:
            _, logits = strongest_looks(weights, clip.looks, floored=floored)
            highest.append(np.minimum(logits[1:], logits[:-1]).max())
    return np.array(highest)


def threshold_for(weights: Vector, clips: Sequence[Clip], fires: int) -> float:
    """The highest at which so many of the real fires are found."""
    return float(np.sort(levels(weights, clips, ["fire"]))[-fires])


def false_frames(weights: Vector, cameras: Sequence[Clip], threshold: float) -> int:
    """In the later half of each clip."""
    count = 0
    for clip in cameras:
        rows, logits = strongest_looks(weights, clip.looks)
        is_later = clip.looks.seconds[rows] >= clip.middle
        count += int((logits[is_later] >= threshold).sum())
    return count
