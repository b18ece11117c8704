"""Tells a usable picture from one of a covered lens, of glare, or of darkness."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedfire.core.arrays import Pixels
from fedfire.data.media.images import Polygons, mask_of

# A picture is 8 by 6 tiles of 8 by 8 cells, and a cell is the mean of 3 by 3 samples.
_COLUMNS, _ROWS, _TILE, _CELL = 64, 48, 8, 3
_MIN_CONTRAST, _NOISE_FACTOR, _MAX_CONTRAST = 3, 1.3, 16  # In grey levels.
_MIN_DETAILED_SHARE = 0.2  # More than a camera's own clock and name cover.
_DARK, _BRIGHT = 40, 215


class Quality(NamedTuple):
    """A picture with a ``defect`` may still show a small flame, unless it ``is_blank``."""

    defect: Literal["dark", "glare", "covered", "masked"] | None
    is_blank: bool = False


class QualityMeter:
    """Looks for detail in the part of a camera's picture that its mask leaves."""

    def __init__(self, mask: Polygons) -> None:
        self._watched: NDArray[np.bool_] = ~np.asarray(mask_of(mask, _COLUMNS, _ROWS))
        self._watched_tiles = int(_tiles(self._watched).sum())

    def measure(self, pixels: Pixels) -> Quality:
        if not self._watched_tiles:
            return Quality("masked", is_blank=True)
        rows, columns = (
            np.linspace(0, length - 1, _CELL * cells).astype(np.intp)
            for length, cells in zip(pixels.shape, (_ROWS, _COLUMNS), strict=False)
        )
        samples = pixels[rows][:, columns] @ np.array([0.3, 0.59, 0.11], np.float32)
        cells = samples.reshape(_ROWS, _CELL, _COLUMNS, _CELL).mean(axis=(1, 3))
        # Against the neighbours' mean, so that a smooth gradient of light is no detail.
        around = np.pad(cells, 1, "reflect", reflect_type="odd")
        neighbours = around[:-2, 1:-1] + around[2:, 1:-1] + around[1:-1, :-2] + around[1:-1, 2:]
        noise = float(np.median(np.abs(samples[::4, _CELL:] - samples[::4, :-_CELL])))
        contrast = min(_MIN_CONTRAST + _NOISE_FACTOR * noise, _MAX_CONTRAST)
        detailed = int(_tiles((np.abs(cells - neighbours / 4) > contrast) & self._watched).sum())
        if detailed >= _MIN_DETAILED_SHARE * self._watched_tiles:
            return Quality(None)
        level = np.median(cells[self._watched])
        if level < _DARK:
            return Quality("dark", not detailed)
        return Quality("glare" if level > _BRIGHT else "covered", not detailed)


def _tiles(cells: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.asarray(cells.reshape(-1, _TILE, _COLUMNS // _TILE, _TILE).any(axis=(1, 3)))
