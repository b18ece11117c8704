"""A video's last second or two, small and without colour."""

import math
from collections import deque
from typing import TypeAlias

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from fedfire.core.arrays import Pixels
from fedfire.data.media.beat import Beat

Window: TypeAlias = tuple[Pixels, ...]  # Grey frames of one size, the oldest first.

MIN_FRAMES = 5
MAX_FRAMES = 12
FRAME_SECONDS = 0.1
MAX_SECONDS = 2.6

_MAX_PIXELS = 480 * 270  # A flame of 3% of the height keeps 8 of them.
_MULTIPLE = 12  # The network's cells divide such a side at both of its scales.


def grey_size(width: int, height: int) -> tuple[int, int]:
    """The size at which a frame's motion is measured."""
    scale = min(1, math.sqrt(_MAX_PIXELS / (width * height)))
    columns = max(1, round(scale * width / _MULTIPLE))
    rows = max(1, round(scale * height / _MULTIPLE))
    return columns * _MULTIPLE, rows * _MULTIPLE


def grey_frame(picture: av.VideoFrame, converter: VideoReformatter) -> Pixels:
    """Upright, and at ``grey_size``."""
    width, height = grey_size(picture.width, picture.height)
    small = converter.reformat(picture, width, height, "gray", interpolation="AREA", threads=1)
    return np.array(np.rot90(small.to_ndarray(), picture.rotation // 90), np.uint8, order="C")


class WindowBuffer:
    """The recent frames of one video, at most ten a second."""

    def __init__(self) -> None:
        self._converter = VideoReformatter()
        self._frames: deque[tuple[float, Pixels]] = deque(maxlen=MAX_FRAMES)
        self._beat = Beat(FRAME_SECONDS)

    def add(self, picture: av.VideoFrame, seconds: float) -> None:
        if self._frames and seconds < self._frames[-1][0]:  # The video's clock has jumped back.
            self._frames.clear()
            self._beat = Beat(FRAME_SECONDS)
        if not self._beat.take(seconds):
            return

        grey = grey_frame(picture, self._converter)
        if self._frames and self._frames[-1][1].shape != grey.shape:
            self._frames.clear()
        self._frames.append((seconds, grey))
        while seconds - self._frames[0][0] > MAX_SECONDS:
            self._frames.popleft()

    @property
    def window(self) -> Window:
        """Motion can be measured once it has ``MIN_FRAMES``."""
        return tuple(grey for _, grey in self._frames)
