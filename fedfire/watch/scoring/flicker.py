"""Finds a flame-coloured spot that flickers in place, which deserves a closer look.

Reference: Toreyin, Dedeoglu, Gudukbay and Cetin, "Computer Vision Based Method for Real-Time
Fire and Flame Detection", 2006.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fedfire.core.arrays import Pixels

# A thumbnail is a frame at this size. Eleven, a tenth of a second apart, span a second.
THUMBNAIL_SIZE = (160, 90)
THUMBNAILS = 11
THUMBNAIL_SECONDS = 0.1

_MIN_RED = 150
_MIN_WARMTH = 40
_MIN_WARM_SHARE = 0.7
_MIN_SWING = 12
_MIN_REVERSALS = 4  # Someone who walks past turns a cell once or twice.
_REACH = 4
_MIN_CELLS = 4


def flickering_spot(
    thumbnails: Sequence[Pixels], watched: NDArray[np.bool_]
) -> tuple[float, float] | None:
    """Its x and y, as shares of the frame."""
    red, green, blue = np.stack(thumbnails).transpose(3, 0, 1, 2).astype(np.int16, order="C")
    is_warm = (red >= _MIN_RED) & (red + 4 >= green) & (red - blue >= _MIN_WARMTH)
    warm = is_warm.sum(axis=0, dtype=np.uint8) >= _MIN_WARM_SHARE * len(thumbnails)
    warm &= (red[-1] >= _MIN_RED // 2) & watched

    flickers = np.zeros(watched.shape, np.uint8)
    flickers[warm] = reversals((red[:, warm] + green[:, warm]) // 2) >= _MIN_REVERSALS
    if flickers.sum() < _MIN_CELLS:
        return None

    nearby = np.pad(flickers, _REACH)
    for axis in (0, 1):
        nearby = sliding_window_view(nearby, 2 * _REACH + 1, axis).sum(axis=-1, dtype=np.uint8)
    if nearby.max() < _MIN_CELLS:
        return None
    densest = np.argwhere(nearby == nearby.max())
    y, x = (densest[len(densest) // 2] + 0.5) / watched.shape
    return float(x), float(y)


def reversals(brightness: NDArray[np.int16]) -> NDArray[np.int16]:
    """How often each column turns, by more than noise, from rising to falling or back."""
    extreme = brightness[0]
    direction = np.zeros_like(extreme)
    count: NDArray[np.int16] = np.zeros_like(extreme)
    for level in brightness[1:]:
        change = level - extreme
        moved = (np.abs(change) >= _MIN_SWING) | (change * direction > 0)
        count += moved & (change * direction < 0)
        direction = np.where(moved, np.sign(change), direction)
        extreme = np.where(moved, level, extreme)
    return count
