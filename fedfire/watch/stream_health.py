"""Tells a dead or frozen camera from one that looks at a dark room or a still scene."""

import zlib
from collections import deque

import numpy as np

from fedfire.arrays import Pixels

_REMEMBERED = 256  # An encoder turns one frozen picture into a short cycle of frames.
_DARK, _DARK_SHARE = 48, 0.98


class StreamHealth:
    """A working sensor's noise keeps giving pictures never seen before, however still the scene.

    In the dark that noise is cut off, so dark pictures prove nothing.
    """

    def __init__(self, dead_seconds: float, frozen_seconds: float, now: float) -> None:
        self._dead_seconds, self._frozen_seconds = dead_seconds, frozen_seconds
        self._seen: deque[int] = deque(maxlen=_REMEMBERED)
        self._frame_at = self._news_at = now

    def observe(self, pixels: Pixels, now: float) -> None:
        checksum, self._frame_at = zlib.crc32(pixels[::4].tobytes()), now
        if checksum not in self._seen:
            self._seen.append(checksum)
            self._news_at = now
        elif np.mean(pixels[::8, ::8] < _DARK) >= _DARK_SHARE:
            self._news_at = now

    def is_dead(self, now: float) -> bool:
        return now - self._frame_at > self._dead_seconds

    @property
    def is_frozen(self) -> bool:
        return 0 < self._frozen_seconds < self._frame_at - self._news_at
