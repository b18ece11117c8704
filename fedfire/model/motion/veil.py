"""Where a camera's background is veiled, as smoke veils it: still there, but fainter.

Smoke adds its own light and lets a share of the scene's through, so the scene's edges stay in
place and lose contrast. A person replaces them with other edges, and a shadow darkens them too.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedfire.core.arrays import Matrix, Pixels
from fedfire.data.media.box import Box, regions

CELL = 12  # Pixels a side.

_BACKGROUND_SECONDS = 60
_TREND_SECONDS = 3
_MIN_DETAIL = 9  # A cell's mean squared edge. Below it there is nothing to hide.
_MAX_TRANSMISSION = 0.7
_MAX_RESIDUE = 0.2  # Of the background's detail: what the cell shows that is not the background.
_MIN_BILLOW = 3  # Grey levels.
_BURNT_OUT = 230  # Glare takes a cell's edges too, but smoke is never that bright.


class Veil(NamedTuple):
    """The shares of a frame that ``SmokeEvidence`` describes, and the box of the largest veil."""

    veiled: float
    spreading: float
    billowing: float
    changed: float
    box: Box | None


class _Sample(NamedTuple):
    """What is remembered of a recent frame."""

    seconds: float
    levels: Matrix
    veiled: float


class VeilMeter:
    """One camera's background, against which it measures each frame."""

    def __init__(self) -> None:
        self._background: Matrix | None = None
        self._recent: deque[_Sample] = deque()

    def measure(self, grey: Pixels, now: float) -> Veil:
        frame = _halved(grey)
        if self._background is None or self._background.shape != frame.shape:
            self._background = frame.copy()
            self._recent.clear()

        levels = _cell_means(frame)
        edges = _edges(frame)
        known_edges = _edges(self._background)
        detail = _cell_means(np.square(edges).sum(axis=0))
        known_detail = _cell_means(np.square(known_edges).sum(axis=0))
        shared_detail = _cell_means((edges * known_edges).sum(axis=0))
        transmission = shared_detail / (known_detail + 1e-3)
        residue = (detail - transmission * shared_detail) / (known_detail + 1e-3)
        lighting = np.minimum(levels / (_cell_means(self._background) + 1), 1)

        has_detail = (known_detail >= _MIN_DETAIL) & (levels < _BURNT_OUT)
        is_fainter = has_detail & (transmission < _MAX_TRANSMISSION * lighting)
        veiled = is_fainter & (residue < _MAX_RESIDUE)
        changed = is_fainter & ~veiled
        earlier = self._recent[0] if self._recent else _Sample(now, levels, 0)
        is_smooth = (detail < _MIN_DETAIL) & (levels < _BURNT_OUT)
        billowing = is_smooth & (np.abs(levels - earlier.levels) >= _MIN_BILLOW)

        detailed_cells = max(1, int((known_detail >= _MIN_DETAIL).sum()))
        veiled_share = float(veiled.sum()) / detailed_cells
        self._remember(frame, _Sample(now, levels, veiled_share))
        return Veil(
            veiled=veiled_share,
            spreading=max(0, veiled_share - earlier.veiled),
            billowing=float(billowing.mean()),
            changed=float(changed.sum()) / detailed_cells,
            box=_largest(veiled | billowing),
        )

    def _remember(self, frame: Matrix, sample: _Sample) -> None:
        assert self._background is not None
        elapsed = sample.seconds - self._recent[-1].seconds if self._recent else 0
        share = -math.expm1(-max(0, elapsed) / _BACKGROUND_SECONDS)
        self._background += share * (frame - self._background)
        self._recent.append(sample)
        while len(self._recent) > 1 and sample.seconds - self._recent[1].seconds >= _TREND_SECONDS:
            self._recent.popleft()


def _halved(grey: Pixels) -> Matrix:
    """Which takes out much of a sensor's noise."""
    rows = grey[::2].astype(np.float32) + grey[1::2]
    return np.asarray((rows[:, ::2] + rows[:, 1::2]) / 4, np.float32)


def _edges(frame: Matrix) -> Matrix:
    edges = np.zeros((2, *frame.shape), np.float32)
    edges[0, 1:] = np.diff(frame, axis=0)
    edges[1, :, 1:] = np.diff(frame, axis=1)
    return edges


def _cell_means(values: Matrix) -> Matrix:
    side = CELL // 2
    rows = values.reshape(-1, side, values.shape[1]).mean(axis=1)
    means: Matrix = rows.reshape(len(rows), -1, side).mean(axis=2)
    return means


def _largest(cells: NDArray[np.bool_]) -> Box | None:
    """Of the region around the densest cells. Scattered ones are noise."""
    padded = np.pad(cells, 1).astype(np.float32)
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    neighbours = rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]
    densest = next(regions(np.where(neighbours >= 4, neighbours, 0)), None)
    return None if densest is None else Box.around(densest)
