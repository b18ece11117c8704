"""What a site's watch and its people leave in ``examples`` during a clip's earlier half."""

import hashlib
from datetime import UTC, datetime, timedelta
from itertools import takewhile

import numpy as np

from benchmarks.story.looks import WHOLE, frames_of
from benchmarks.story.scoring import STARTER, strongest_looks
from fedfire.core.storage import write_atomically
from fedfire.data.dataset.examples import Example, ExampleFrame, write_example
from fedfire.data.media.images import as_jpeg

BEGAN = datetime(2026, 1, 1, tzinfo=UTC)
ORDINARY_FRAMES, VERDICT_FRAMES = 8, 6


def watch_and_judge(clip, threshold, examples):
    """Every alarm of the starter is marked false. Gives the number of frames so marked."""
    frames = list(takewhile(lambda own: own[0].seconds < clip.middle, frames_of(clip.path)))
    for frame, picture in _spread(frames[::2], ORDINARY_FRAMES):
        name = f"{BEGAN + timedelta(seconds=frame.seconds):%Y%m%dT%H%M%S}.jpg"
        write_atomically(examples / "no_fire/ordinary" / clip.path.stem / name, as_jpeg(picture))
    looks = clip.looks
    rows, logits = strongest_looks(STARTER.weights, looks)
    rows = _spread(
        rows[(logits >= threshold) & (looks.seconds[rows] < clip.middle)], VERDICT_FRAMES
    )
    if rows:
        boxes = [tuple(looks.boxes[row]) for row in rows]
        example = Example(
            id=hashlib.sha256(clip.path.name.encode()).hexdigest()[:32],
            camera=clip.path.stem,
            time=BEGAN,
            hazard="fire",
            verdict="false",
            frames=[ExampleFrame(time=BEGAN, box=None if box == WHOLE else box) for box in boxes],
        )
        write_example(examples, example, [as_jpeg(frames[looks.frames[row]][1]) for row in rows])
    return len(rows)


def _spread(items, most):
    return [items[round(at)] for at in np.linspace(0, len(items) - 1, min(most, len(items)))]
