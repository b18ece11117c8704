"""A decoded frame. Only those that are scored are converted to RGB at full size."""

from collections import deque
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from fedfire.core.arrays import Pixels
from fedfire.data.media.beat import Beat
from fedfire.data.media.images import MAX_SIDE, read_image
from fedfire.model.motion.window import Window, WindowBuffer
from fedfire.watch.scoring.flicker import THUMBNAIL_SECONDS, THUMBNAIL_SIZE, THUMBNAILS

_MAX_THUMBNAIL_SPAN = 1.5 * THUMBNAILS * THUMBNAIL_SECONDS


@dataclass(frozen=True)
class Frame:
    """A decoded picture, whose memory is its own, and where it comes from.

    ``seconds`` is its place in its video. What came before it is in its ``window``, for the motion
    network, and in its ``thumbnails``, for a detector of one stage. A sleeping camera's frame
    ``is_still``: its window only repeats it. One that came before the camera woke ``is_overdue``.
    """

    picture: av.VideoFrame
    seconds: float | None = None
    file: Path | None = None
    thumbnails: tuple[Pixels, ...] = ()
    window: Window = ()
    is_still: bool = False
    is_overdue: bool = False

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


class FrameMaker:
    """What turns one video's pictures into frames, each with what came before it."""

    def __init__(self, file: Path | None, *, with_motion: bool) -> None:
        self.with_thumbnails = with_motion
        self._file = file
        self._with_motion = with_motion
        self._recent = WindowBuffer()
        self._converter = VideoReformatter()
        self._beat = Beat(THUMBNAIL_SECONDS)
        self._thumbnails: deque[tuple[float, Pixels]] = deque(maxlen=THUMBNAILS)

    def frame(self, picture: av.VideoFrame, seconds: float) -> Frame:
        if self._with_motion:
            self._recent.add(picture, seconds)
        thumbnails = self._thumbnails_up_to(picture, seconds) if self.with_thumbnails else ()
        return Frame(picture, seconds, self._file, thumbnails, self._recent.window)

    def _thumbnails_up_to(self, picture: av.VideoFrame, seconds: float) -> tuple[Pixels, ...]:
        """None until there are enough."""
        thumbnails = self._thumbnails
        if self._beat.take(seconds):
            thumbnails.append((seconds, _thumbnail(picture, self._converter)))
        span = thumbnails[-1][0] - thumbnails[0][0]
        if len(thumbnails) < THUMBNAILS or not 0 < span <= _MAX_THUMBNAIL_SPAN:
            return ()
        return tuple(thumbnail for _, thumbnail in thumbnails)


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
