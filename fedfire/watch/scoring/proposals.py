"""Proposes where a camera's frame may show a flame: where something bright flickers, or is new."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedfire.core.arrays import Matrix, Pixels
from fedfire.data.media.box import Box, regions
from fedfire.watch.scoring.flicker import reversals

_MIN_RED = 120
_MIN_WARMTH = 15
_FULL_WARMTH = 70
_WHITE = 215  # A flame's core, or any flame on a camera without colour.
_WHITE_GLOW = 0.4
_BACKGROUND_SECONDS = 8
_MIN_NEW_GAIN = 35
_MIN_CELL_WEIGHT = 0.4
_MIN_STRENGTH = 2.0
_REACH = 3
_MAX_PROPOSALS = 4
_CORE = 0.25  # Of a region's peak. Its box leaves out the dimmer light that it casts.


class Proposal(NamedTuple):
    """A place that may hold a flame, and how much it looks and moves like one."""

    box: Box
    strength: float


class Proposer:
    """A finder of proposals in one camera's thumbnails, whose unmasked cells are ``watched``."""

    def __init__(self, watched: NDArray[np.bool_]) -> None:
        self._watched = watched
        self._background: Matrix | None = None
        self._seen_at = -math.inf

    def propose(self, thumbnails: Sequence[Pixels], now: float) -> list[Proposal]:
        """The strongest first. The last thumbnail is the frame; alone, it shows only change."""
        planes = np.stack(thumbnails).transpose(3, 0, 1, 2)  # Colour, time, row and column.
        newest = planes[:, -1].astype(np.float32)
        middle = planes[:, len(thumbnails) // 2].astype(np.float32)
        background = self._update_background(newest, now)

        bright = (planes[0].max(axis=0) >= _MIN_RED) & self._watched
        bright &= _glow(*newest) + _glow(*middle) > 0
        red, green, blue = planes[:, :, bright].astype(np.int16)
        was_red, _, was_blue = background[:, bright]
        gain = np.maximum(red[-1] - was_red, (red[-1] - blue[-1]) - (was_red - was_blue))
        # Someone who walks past turns a cell once or twice.
        flicker = np.maximum(reversals((red + green) // 2) - 1, 0)
        activity = flicker + 2 * (gain >= _MIN_NEW_GAIN)

        weights = np.zeros(bright.shape, np.float32)
        weights[bright] = activity * np.square(_glow(red, green, blue).mean(axis=0))
        weights[weights < _MIN_CELL_WEIGHT] = 0

        heaviest = islice(regions(weights, _REACH), _MAX_PROPOSALS)
        proposals = [_proposal(weights * cells) for cells in heaviest]
        strong = [proposal for proposal in proposals if proposal.strength >= _MIN_STRENGTH]
        return sorted(strong, key=lambda proposal: -proposal.strength)

    def _update_background(self, newest: Matrix, now: float) -> Matrix:
        """Gives the background as it was before this frame."""
        background = newest if self._background is None else self._background
        share = -math.expm1(-abs(now - self._seen_at) / _BACKGROUND_SECONDS)
        self._background = background + share * (newest - background)
        self._seen_at = now
        return background


def _glow(red: NDArray[np.number], green: NDArray[np.number], blue: NDArray[np.number]) -> Matrix:
    """From 0 to 1: how much a cell has the colour of a flame."""
    warmth = (red - blue - _MIN_WARMTH) / np.float32(_FULL_WARMTH - _MIN_WARMTH)
    light = (red - _MIN_RED) / np.float32(_WHITE - _MIN_RED)
    warm = warmth.clip(0, 1) * light.clip(0, 1) * (red + 8 >= green)
    glow: Matrix = np.maximum(warm, np.float32(_WHITE_GLOW) * (red >= _WHITE))
    return glow


def _proposal(weights: Matrix) -> Proposal:
    strongest = np.sort(weights[weights > 0])[-16:]  # So that mere size does not win.
    return Proposal(Box.around(weights >= _CORE * strongest[-1]), float(strongest.sum()))
