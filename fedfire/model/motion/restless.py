"""Where a window keeps changing. Only there can it show a flame, so only there is it measured."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fedfire.core.arrays import Pixels

Area: TypeAlias = tuple[slice, slice]  # Rows and columns of cells.

CELL = 4  # Pixels a side for each of the network's logits.

_MIN_RANGE = 9  # Grey levels, that a pixel spans in each third of the window.
_MAX_NOISE = 18  # A noisy sensor raises that bar, but a camera that moves must not raise it far.
_RANGE_OF_NOISE = 2.5  # In those of the median pixel.
_BORDER_CELLS = 2
_MIN_GAP_CELLS = 7  # Across a smaller gap, the two margins would cost more than it saves.
_MOVING_STEP = 4  # Grey levels a frame, which is above a sensor's noise.


def restless_areas(frames: Pixels) -> Iterator[Area]:
    """Rectangles that hold every cell which changed all through the window."""
    third = (len(frames) - 1) / 3
    ranges = np.full(frames.shape[1:], 255, np.uint8)
    for number in range(3):
        part = frames[round(number * third) : round((number + 1) * third) + 1]
        np.minimum(ranges, part.max(axis=0) - part.min(axis=0), out=ranges)

    noise = _RANGE_OF_NOISE * float(np.median(ranges[::8, ::8]))
    pixels = ranges >= round(max(_MIN_RANGE, min(noise, _MAX_NOISE)))
    rows = np.logical_or.reduce([pixels[offset::CELL] for offset in range(CELL)])
    cells = np.logical_or.reduce([rows[:, offset::CELL] for offset in range(CELL)])
    for band in _runs(cells.any(axis=1)):
        for columns in _runs(cells[band].any(axis=0)):
            within = np.zeros(len(cells), np.bool_)
            within[band] = cells[band, columns].any(axis=1)
            for part_of_band in _runs(within):
                yield part_of_band, columns


def moving_share(frames: Pixels) -> float:
    """The share of the picture that changes, which is large if the camera itself moves."""
    sample = frames[:, ::CELL, ::CELL].astype(np.int16)
    return float((np.abs(np.diff(sample, axis=0)).mean(axis=0) >= _MOVING_STEP).mean())


def _runs(is_restless: NDArray[np.bool_]) -> Iterator[slice]:
    """Each with a border."""
    indices = np.flatnonzero(is_restless)
    if not indices.size:
        return
    is_gap = np.diff(indices) > _MIN_GAP_CELLS + 2 * _BORDER_CELLS
    for run in np.split(indices, np.flatnonzero(is_gap) + 1):
        start = max(int(run[0]) - _BORDER_CELLS, 0)
        yield slice(start, min(int(run[-1]) + 1 + _BORDER_CELLS, len(is_restless)))
