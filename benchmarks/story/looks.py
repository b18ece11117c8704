"""The features of what a watch may look at in a clip, so that any head scores it in a moment.

Each second gives the whole frame, and close-ups of the watch's two strongest proposals.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image

from fedfire.core.arrays import Doubles, Integers, Matrix
from fedfire.data.media.box import WHOLE, Box
from fedfire.data.media.close_ups import close_up, close_up_side
from fedfire.model.backbones.backbone import Backbone
from fedfire.watch.scoring.flicker import THUMBNAIL_SIZE
from fedfire.watch.scoring.proposals import Proposer
from fedfire.watch.scoring.two_stage_scorer import video_margin
from fedfire.watch.settings import Camera
from fedfire.watch.sources.frames import Frame
from fedfire.watch.sources.recordings import frames_in

CAMERA = Camera.model_validate({"source": "clip"})
CLOSE_UPS = 2


@dataclass(frozen=True)
class Looks:
    """A clip's looks, a row each. ``frames`` numbers them as a watch scores them, two a second."""

    frames: Integers
    seconds: Doubles
    boxes: Doubles
    features: Matrix
    margins: Doubles  # What a watch takes off each logit.


def looks_at(video: Path, backbone: Backbone, begin: float, end: float, cache: Path) -> Looks:
    file = cache / f"{video.parent.name}-{video.stem}-{begin:g}-{end:g}.npz"
    if not file.exists():
        rows = [
            (number, seconds, box, backbone.features(np.asarray(picture)))
            for number, seconds, box, picture in _pictures(video, begin, end)
        ]
        cache.mkdir(parents=True, exist_ok=True)
        partial = file.with_name("partial.npz")
        np.savez(partial, *zip(*rows, strict=True))
        partial.replace(file)
    frames, seconds, boxes, features = np.load(file).values()
    size = next(frames_of(video))[1].size
    sides = ((close_up_side(box, *size) or min(size)) / min(size) for box in boxes)
    margins = [video_margin(Box(0, 0, side, side)) for side in sides]
    return Looks(frames, seconds, boxes, features, np.array(margins))


def frames_of(video: Path) -> Iterator[tuple[Frame, Image.Image]]:
    """Each frame that a watch would score, with its picture."""
    converter = VideoReformatter()
    for frame in frames_in(video, CAMERA):
        yield frame, Image.fromarray(frame.pixels(converter))


def _pictures(
    video: Path, begin: float, end: float
) -> Iterator[tuple[int, float, Box, Image.Image]]:
    proposer = Proposer(np.ones(THUMBNAIL_SIZE[::-1], bool))
    for number, (frame, picture) in enumerate(frames_of(video)):
        seconds = frame.seconds or 0
        if seconds >= end:
            return
        thumbnail = np.asarray(picture.resize(THUMBNAIL_SIZE, Image.Resampling.BOX))
        proposals = proposer.propose(frame.thumbnails or [thumbnail], seconds)
        if number % 2 or seconds < begin:
            continue
        yield number, seconds, WHOLE, picture
        for box, _ in proposals[:CLOSE_UPS]:
            near = close_up(picture, box)
            if near:
                yield number, seconds, box, near
