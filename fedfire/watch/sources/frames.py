"""A decoded frame. Only those that are scored are converted to RGB at full size."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from fedfire.core.arrays import Pixels
from fedfire.data.media.images import LONGEST_SIDE, read_image
from fedfire.watch.scoring.flicker import THUMBNAIL_SECONDS, THUMBNAIL_SIZE, THUMBNAILS

_SLOWEST_THUMBNAILS = 1.5 * THUMBNAILS * THUMBNAIL_SECONDS


@dataclass(frozen=True)
class Frame:
    """``seconds`` is its place in its video. ``thumbnails`` show the second before, if known."""

    picture: av.VideoFrame
    seconds: float | None = None
    file: Path | None = None
    thumbnails: tuple[Pixels, ...] = ()

    def pixels(self, converter: VideoReformatter) -> Pixels:
        picture = self.picture
        scale = min(1, LONGEST_SIDE / max(picture.width, picture.height))
        width, height = (max(1, round(scale * side)) for side in (picture.width, picture.height))
        return _upright(picture, width, height, converter)

    def square(self, side: int, converter: VideoReformatter) -> Pixels:
        return _upright(self.picture, side, side, converter)


def still_frame(path: Path) -> Frame:
    image = read_image(path)
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    return Frame(av.VideoFrame.from_ndarray(np.asarray(image), "rgb24"), file=path)


def video_frames(
    pictures: Iterable[tuple[av.VideoFrame, float]], file: Path | None, *, with_thumbnails: bool
) -> Iterator[Frame]:
    converter, due = VideoReformatter(), -np.inf
    times: deque[float] = deque(maxlen=THUMBNAILS)
    thumbnails: deque[Pixels] = deque(maxlen=THUMBNAILS)
    for picture, seconds in pictures:
        if with_thumbnails and is_due(seconds, due, THUMBNAIL_SECONDS):
            due = next_due(seconds, due, THUMBNAIL_SECONDS)
            size = THUMBNAIL_SIZE[:: -1 if picture.rotation % 180 else 1]
            thumbnails.append(_upright(picture, size[0], size[1], converter))
            times.append(seconds)
        in_time = len(times) == THUMBNAILS and 0 < times[-1] - times[0] <= _SLOWEST_THUMBNAILS
        yield Frame(picture, seconds, file, tuple(thumbnails) if in_time else ())


def is_due(seconds: float, due: float, period: float) -> bool:
    """A clock that has jumped back counts as due."""
    return not due - 2 * period < seconds < due - 1e-3


def next_due(seconds: float, due: float, period: float) -> float:
    """It keeps the beat, but makes up for no pause."""
    return (due if abs(seconds - due) < period else seconds) + period


def _upright(
    picture: av.VideoFrame, width: int, height: int, converter: VideoReformatter
) -> Pixels:
    converted = converter.reformat(picture, width, height, "rgb24", interpolation="AREA", threads=1)
    return np.array(np.rot90(converted.to_ndarray(), picture.rotation // 90), np.uint8, order="C")
