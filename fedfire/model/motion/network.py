"""The motion network: a few small convolutions that say where brightness moves like a flame."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedfire.core.arrays import Integers, Matrix, Pixels
from fedfire.data.media.box import Box
from fedfire.model.backbones.runtime import open_session
from fedfire.model.motion.maps import COARSE, coarse, motion_maps
from fedfire.model.motion.restless import CELL, Area, moving_share, restless_areas
from fedfire.model.motion.window import Window

NETWORK_FILE = Path(__file__).with_name("network.onnx")
MAPS = "maps"  # The graph's one input: bytes, of shape (1, maps, height, width).

MARGIN = 14  # How many pixels beyond its cell a logit sees.
STILL = -9  # The logit of a cell in which too little changes to ask the network.

_BOX_DEPTH = 2.5  # A peak's box holds the cells whose logit is this close to the peak's.


class Peak(NamedTuple):
    """A place that moves more like a flame than its surroundings do."""

    box: Box
    logit: float


class Motion(NamedTuple):
    """What the network makes of one window.

    ``logits`` has one for each cell. ``moving`` is the share of the picture that changes, which is
    large if the camera itself moves.
    """

    logits: Matrix
    moving: float

    def peaks(self, count: int, min_logit: float) -> list[Peak]:
        """The highest first."""
        logits = self.logits.copy()
        peaks: list[Peak] = []
        while len(peaks) < count and logits.max() >= min_logit:
            row, column = divmod(int(logits.argmax()), logits.shape[1])
            height = float(logits[row, column])
            rows, columns = _extent(logits >= min(height - _BOX_DEPTH, 0), row, column)
            left, right = (side / logits.shape[1] for side in (columns.start, columns.stop))
            top, bottom = (side / logits.shape[0] for side in (rows.start, rows.stop))
            peaks.append(Peak(Box(left, top, right, bottom), height))
            logits[_widened(rows, MARGIN // CELL), _widened(columns, MARGIN // CELL)] = -np.inf
        return peaks


class MotionNetwork:
    """The trained network, which any number of cameras may share."""

    def __init__(self, graph: Path | bytes) -> None:
        self._session = open_session(graph)

    def measure(self, window: Window) -> Motion:
        frames = np.asarray(window)
        logits = self._where_restless(frames)
        if logits.max() > STILL:
            large_flames = self._where_restless(coarse(frames))
            logits = np.maximum(logits, large_flames.repeat(COARSE, 0).repeat(COARSE, 1))
        return Motion(logits, moving_share(frames))

    def logits(self, maps: Pixels) -> Matrix:
        """One for each cell of the maps, but for their margin."""
        (logits,) = self._session.run(None, {MAPS: maps[None]})
        cells: Matrix = logits[0, 0]
        return cells

    def _where_restless(self, frames: Pixels) -> Matrix:
        _, height, width = frames.shape
        logits = np.full((height // CELL, width // CELL), STILL, np.float32)
        for area in restless_areas(frames):
            logits[area] = np.maximum(self.logits(maps_of(frames, area)), STILL + 1)
        return logits


@cache
def shipped_network() -> MotionNetwork:
    return MotionNetwork(NETWORK_FILE)


def maps_of(frames: Pixels, area: Area) -> Pixels:
    """With the margin that its cells see, which is mirrored beyond the picture's edges.

    The network pads nothing itself, or it would learn where a picture ends.
    """
    pixels = []
    padding = [(0, 0)]
    for cells, length in zip(area, frames.shape[1:], strict=True):
        start = cells.start * CELL - MARGIN
        stop = cells.stop * CELL + MARGIN
        pixels.append(slice(max(start, 0), stop))
        padding.append((max(-start, 0), max(stop - length, 0)))
    rows, columns = pixels
    return np.pad(motion_maps(frames[:, rows, columns]), padding, mode="symmetric")


def _extent(cells: NDArray[np.bool_], row: int, column: int) -> tuple[slice, slice]:
    """The rectangle that grows from a cell until no true cell touches it."""
    rows = slice(row, row + 1)
    columns = slice(column, column + 1)
    while True:
        wider_rows = _widened(rows, 1)
        wider_columns = _widened(columns, 1)
        true_rows, true_columns = np.nonzero(cells[wider_rows, wider_columns])
        grown_rows = _span(wider_rows.start + true_rows)
        grown_columns = _span(wider_columns.start + true_columns)
        if (grown_rows, grown_columns) == (rows, columns):
            return rows, columns
        rows = grown_rows
        columns = grown_columns


def _span(indices: Integers) -> slice:
    return slice(int(indices.min()), int(indices.max()) + 1)


def _widened(span: slice, cells: int) -> slice:
    return slice(max(0, span.start - cells), span.stop + cells)
