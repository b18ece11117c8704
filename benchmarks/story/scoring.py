"""Scores a head on the clips' looks, above the floor, as a watch does."""

import numpy as np

from fedfire.training.runs.heads import STARTER_FILE, read_heads
from fedfire.watch.scoring.floor import Floor

STARTER, STARTER_INFO = read_heads(STARTER_FILE)
FLOOR = Floor.under(STARTER_INFO)


def flame_logits(weights, features, *, floored=True):
    logits = STARTER.head.logits(weights, features)[1][:, 0]
    return np.fmax(logits, FLOOR.logits(features)[1][:, 0]) if floored else logits


def strongest_looks(weights, looks, *, floored=True):
    """For each frame, the row of its highest look, and that look's logit."""
    logits = flame_logits(weights, looks.features, floored=floored) - looks.margins
    rows = [
        max(np.flatnonzero(looks.frames == frame), key=logits.__getitem__)
        for frame in np.unique(looks.frames)
    ]
    return np.array(rows), logits[rows]


def levels(weights, clips, kinds, *, floored=True):
    """The highest threshold at which each such clip is found: in two seconds running."""
    series = (
        strongest_looks(weights, c.looks, floored=floored)[1] for c in clips if c.kind in kinds
    )
    return np.array([np.minimum(logits[1:], logits[:-1]).max() for logits in series])


def threshold_for(weights, clips, fires):
    """The highest at which so many of the real fires are found."""
    return np.sort(levels(weights, clips, ["fire"]))[-fires]


def false_frames(weights, cameras, threshold):
    """In the later half of each clip."""
    count = 0
    for clip in cameras:
        rows, logits = strongest_looks(weights, clip.looks)
        count += int((logits[clip.looks.seconds[rows] >= clip.middle] >= threshold).sum())
    return count
