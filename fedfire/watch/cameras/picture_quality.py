"""Tells a usable picture from one of a covered lens, of glare, or of darkness."""

from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedfire.core.arrays import Matrix, Pixels
from fedfire.watch.cameras.mask import Mask

# A picture is 8 by 6 tiles of 8 by 8 cells, and a cell is the mean of 3 by 3 samples.
_COLUMNS = 64
_ROWS = 48
_CELLS_A_TILE = 8
_SAMPLES_A_CELL = 3

# In grey levels.
_MIN_CONTRAST = 3
_MAX_CONTRAST = 16
_DARK = 40
_BRIGHT = 215

_NOISE_FACTOR = 1.3
_MIN_DETAILED_SHARE = 0.2  # More than a camera's own clock and name cover.
_GREY_WEIGHTS = np.array([0.3, 0.59, 0.11], np.float32)


class Quality(NamedTuple):
    """What is wrong with a picture. It may still show a small flame, unless it ``is_blank``."""

    defect: Literal["dark", "glare", "covered", "masked"] | None
    is_blank: bool = False


class QualityMeter:
    """A meter for the detail in the part of a camera's picture that its mask leaves."""

    def __init__(self, mask: Mask) -> None:
        self._watched = mask.watched(_COLUMNS, _ROWS)
        self._watched_tiles = _count_tiles(self._watched)

    def measure(self, pixels: Pixels) -> Quality:
        if not self._watched_tiles:
            return Quality("masked", is_blank=True)

        samples = _grey_samples(pixels)
        cells = _cell_means(samples)
        contrast = min(_MIN_CONTRAST + _NOISE_FACTOR * _noise(samples), _MAX_CONTRAST)
        # Against the neighbours' mean, so that a smooth gradient of light is no detail.
        has_detail = np.abs(cells - _mean_of_neighbours(cells)) > contrast
        detailed_tiles = _count_tiles(has_detail & self._watched)
        if detailed_tiles >= _MIN_DETAILED_SHARE * self._watched_tiles:
            return Quality(None)

        is_blank = detailed_tiles == 0
        level = np.median(cells[self._watched])
        if level < _DARK:
            return Quality("dark", is_blank)
        if level > _BRIGHT:
            return Quality("glare", is_blank)
        return Quality("covered", is_blank)


def _grey_samples(pixels: Pixels) -> Matrix:
    height, width, _ = pixels.shape
    colours = pixels.reshape(-1, 3).take(_sampled_pixels(height, width), axis=0)
    samples: Matrix = colours.astype(np.float32) @ _GREY_WEIGHTS
    return samples.reshape(_SAMPLES_A_CELL * _ROWS, -1)


@lru_cache(16)
def _sampled_pixels(height: int, width: int) -> NDArray[np.intp]:
    rows = np.linspace(0, height - 1, _SAMPLES_A_CELL * _ROWS).astype(np.intp)
    columns = np.linspace(0, width - 1, _SAMPLES_A_CELL * _COLUMNS).astype(np.intp)
    return (rows[:, None] * width + columns).ravel()


def _cell_means(samples: Matrix) -> Matrix:
    """One axis at a time, which is many times quicker than both at once."""
    bands = samples.reshape(_ROWS, _SAMPLES_A_CELL, -1).mean(axis=1)
    weights = np.full(_SAMPLES_A_CELL, 1 / _SAMPLES_A_CELL, np.float32)
    cells: Matrix = bands.reshape(-1, _SAMPLES_A_CELL) @ weights
    return cells.reshape(_ROWS, _COLUMNS)


def _noise(samples: Matrix) -> float:
    """The usual difference between samples that are one cell apart."""
    differences = samples[::4, _SAMPLES_A_CELL:] - samples[::4, :-_SAMPLES_A_CELL]
    return float(np.median(np.abs(differences)))


def _mean_of_neighbours(cells: Matrix) -> Matrix:
    padded = np.pad(cells, 1, "reflect", reflect_type="odd")
    total: Matrix = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
    return total / np.float32(4)


def _count_tiles(cells: NDArray[np.bool_]) -> int:
    """How many tiles have any of these cells."""
    bands = cells.reshape(-1, _CELLS_A_TILE, _COLUMNS).any(axis=1)
    return int(bands.reshape(-1, _CELLS_A_TILE).any(axis=1).sum())
