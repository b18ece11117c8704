"""A decoded frame. Only those that are scored are converted to RGB at full size."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from fedfire.core.arrays import Pixels
from fedfire.data.media.images import MAX_SIDE, read_image
from fedfire.model.motion.window import Window, WindowBuffer
from fedfire.watch.scoring.flicker import THUMBNAIL_SECONDS, THUMBNAIL_SIZE, THUMBNAILS

_MAX_THUMBNAIL_SPAN = 1.5 * THUMBNAILS * THUMBNAIL_SECONDS


@dataclass(frozen=True)
class Frame:
    """A decoded picture, whose memory is its own, and where it comes from.

    ``seconds`` is its place in its video. What came before it is in its ``window``, for the motion
    network, and in its ``thumbnails``, for a detector of one stage.
    """

    picture: av.VideoFrame
    seconds: float | None = None
    file: Path | None = None
    thumbnails: tuple[Pixels, ...] = ()
    window: Window = ()

    def pixels(self, converter: VideoReformatter) -> Pixels:
        """Upright, in RGB, and no larger than a detector needs."""
        picture = self.picture
        scale = min(1, MAX_SIDE / max(picture.width, picture.height))
        width = max(1, round(scale * picture.width))
        height = max(1, round(scale * picture.height))
        return _upright(picture, width, height, converter)

    def square(self, side: int, converter: VideoReformatter) -> Pixels:
        return _upright(self.picture, side, side, converter)


def still_frame(path: Path) -> Frame:
    image = read_image(path)
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    return Frame(av.VideoFrame.from_ndarray(np.asarray(image), "rgb24"), file=path)


def video_frames(
    pictures: Iterable[tuple[av.VideoFrame, float]], file: Path | None, *, with_motion: bool
) -> Iterator[Frame]:
    converter = VideoReformatter()
    due = -math.inf
    times: deque[float] = deque(maxlen=THUMBNAILS)
    thumbnails: deque[Pixels] = deque(maxlen=THUMBNAILS)
    recent = WindowBuffer()
    for picture, seconds in pictures:
        if with_motion:
            recent.add(picture, seconds)
        if with_motion and is_due(seconds, due, THUMBNAIL_SECONDS):
            due = next_due(seconds, due, THUMBNAIL_SECONDS)
            thumbnails.append(_thumbnail(picture, converter))
            times.append(seconds)
        are_complete = len(times) == THUMBNAILS and 0 < times[-1] - times[0] <= _MAX_THUMBNAIL_SPAN
        yield Frame(
            picture, seconds, file, tuple(thumbnails) if are_complete else (), recent.window
        )


def is_due(seconds: float, due: float, period: float) -> bool:
    """A clock that has jumped back counts as due."""
    return not due - 2 * period < seconds < due - 1e-3


def next_due(seconds: float, due: float, period: float) -> float:
    """It keeps the beat, but makes up for no pause."""
    if abs(seconds - due) < period:
        return due + period
    return seconds + period


def _thumbnail(picture: av.VideoFrame, converter: VideoReformatter) -> Pixels:
    is_sideways = picture.rotation % 180 != 0
    width, height = reversed(THUMBNAIL_SIZE) if is_sideways else THUMBNAIL_SIZE
    return _upright(picture, width, height, converter)


def _upright(
    picture: av.VideoFrame, width: int, height: int, converter: VideoReformatter
) -> Pixels:
    converted = converter.reformat(picture, width, height, "rgb24", interpolation="AREA", threads=1)
    upright = np.rot90(converted.to_ndarray(), picture.rotation // 90)
    return np.array(upright, np.uint8, order="C")  # A copy, where to_ndarray gives a view.
