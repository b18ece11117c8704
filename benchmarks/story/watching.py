"""What a site's watch and its people leave in ``examples`` during a clip's earlier half."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TypeVar

import numpy as np

from benchmarks.story.clips import Clip
from benchmarks.story.looks import frames_of
from benchmarks.story.scoring import STARTER, strongest_looks
from fedfire.core.storage import write_atomically
from fedfire.data.dataset.verdicts import Example, ExampleFrame, write_example
from fedfire.data.media.box import WHOLE, Box
from fedfire.data.media.images import as_jpeg

BEGAN = datetime(2026, 1, 1, tzinfo=UTC)
ORDINARY_FRAMES = 8
VERDICT_FRAMES = 6

Item = TypeVar("Item")


def watch_and_judge(clip: Clip, threshold: float, examples: Path) -> int:
    """Every alarm of the starter is marked false. Gives the number of frames so marked."""
    frames = [
        (frame.seconds or 0, picture)
        for frame, picture in frames_of(clip.path)
        if (frame.seconds or 0) < clip.middle
    ]
    for seconds, picture in _spread(frames[::2], ORDINARY_FRAMES):
        name = f"{BEGAN + timedelta(seconds=seconds):%Y%m%dT%H%M%S}.jpg"
        write_atomically(examples / "no_fire/ordinary" / clip.path.stem / name, as_jpeg(picture))

    looks = clip.looks
    rows, logits = strongest_looks(STARTER.weights, looks)
    alarming = rows[(logits >= threshold) & (looks.seconds[rows] < clip.middle)]
    marked = _spread(alarming.tolist(), VERDICT_FRAMES)
    if marked:
        boxes = [Box(*looks.boxes[row]) for row in marked]
        example = Example(
            id=hashlib.sha256(clip.path.name.encode()).hexdigest()[:32],
            camera=clip.path.stem,
            time=BEGAN,
            hazard="fire",
            verdict="false",
            frames=[ExampleFrame(time=BEGAN, box=None if box == WHOLE else box) for box in boxes],
        )
        pictures = [frames[looks.frames[row]][1] for row in marked]
        write_example(examples, example, [as_jpeg(picture) for picture in pictures])
    return len(marked)


def _spread(items: Sequence[Item], count: int) -> list[Item]:
    places = np.linspace(0, len(items) - 1, min(count, len(items)))
    return [items[round(place)] for place in places]
