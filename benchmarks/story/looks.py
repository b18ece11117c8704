"""The features of what a watch may look at in a clip, so that any head scores it in a moment.

Each second gives the whole frame, and close-ups of the watch's two strongest proposals.
"""

from dataclasses import dataclass
from itertools import takewhile

import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image

from fedfire.data.media.box import Box
from fedfire.data.media.close_ups import close_up, close_up_side
from fedfire.watch.scoring.flicker import THUMBNAIL_SIZE
from fedfire.watch.scoring.proposals import Proposer
from fedfire.watch.scoring.two_stage_scorer import video_margin
from fedfire.watch.settings import Camera
from fedfire.watch.sources.recordings import frames_in

CAMERA, CLOSE_UPS = Camera(source="clip"), 2
WHOLE = (0, 0, 1, 1)


@dataclass(frozen=True)
class Looks:
    """A row for each look. ``frames`` numbers them as a watch scores them, two a second."""

    frames: np.ndarray
    seconds: np.ndarray
    boxes: np.ndarray
    features: np.ndarray
    margins: np.ndarray  # What a watch takes off each logit.


def looks_at(video, backbone, begin, end, cache):
    file = cache / f"{video.parent.name}-{video.stem}-{begin:g}-{end:g}.npz"
    if not file.exists():
        rows = [
            (number, seconds, box, backbone.features(np.asarray(picture)))
            for number, seconds, box, picture in _pictures(video, begin, end)
        ]
        cache.mkdir(parents=True, exist_ok=True)
        np.savez(partial := file.with_name("partial.npz"), *zip(*rows, strict=True))
        partial.replace(file)
    frames, seconds, boxes, features = np.load(file).values()
    size = next(frames_of(video))[1].size
    sides = ((close_up_side(box, *size) or min(size)) / min(size) for box in boxes)
    margins = [video_margin(Box(0, 0, side, side)) for side in sides]
    return Looks(frames, seconds, boxes, features, np.array(margins))


def frames_of(video):
    """Each frame that a watch would score, with its picture."""
    converter = VideoReformatter()
    for frame in frames_in(video, CAMERA):
        yield frame, Image.fromarray(frame.pixels(converter))


def _pictures(video, begin, end):
    proposer = Proposer(np.ones(THUMBNAIL_SIZE[::-1], bool))
    frames = takewhile(lambda own: own[0].seconds < end, frames_of(video))
    for number, (frame, picture) in enumerate(frames):
        thumbnail = np.asarray(picture.resize(THUMBNAIL_SIZE, Image.Resampling.BOX))
        proposals = proposer.propose(frame.thumbnails or [thumbnail], frame.seconds)
        if number % 2 == 0 and frame.seconds >= begin:
            yield number, frame.seconds, WHOLE, picture
            for box, _ in proposals[:CLOSE_UPS]:
                if near := close_up(picture, box):
                    yield number, frame.seconds, box, near
