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

_MIN_RED, _MIN_WARMTH, _FULL_WARMTH = 120, 15, 70
_WHITE, _WHITE_GLOW = 215, 0.4  # A flame's core, or any flame on a camera without colour.
_BACKGROUND_SECONDS, _NEW = 8, 35
_MIN_CELL, _MIN_REGION, _REACH, _MOST = 0.4, 2.0, 3, 4
_CORE = 0.25  # Of a region's peak. Its box leaves out the dimmer light that it casts.


class Proposal(NamedTuple):
    box: Box
    strength: float


class Proposer:
    """One camera's. It works on thumbnails, of which ``watched`` marks the unmasked cells."""

    def __init__(self, watched: NDArray[np.bool_]) -> None:
        self._watched, self._seen_at = watched, -math.inf
        self._background: Matrix | None = None

    def propose(self, thumbnails: Sequence[Pixels], now: float) -> list[Proposal]:
        """The strongest first. The last thumbnail is the frame; alone, it shows only change."""
        planes = np.stack(thumbnails).transpose(3, 0, 1, 2)
        newest = planes[:, -1].astype(np.float32)
        background = newest if self._background is None else self._background
        share = -math.expm1(-abs(now - self._seen_at) / _BACKGROUND_SECONDS)
        self._background, self._seen_at = background + share * (newest - background), now

        bright = (planes[0].max(axis=0) >= _MIN_RED) & self._watched
        bright &= _glow(*newest) + _glow(*planes[:, len(thumbnails) // 2].astype(np.float32)) > 0
        red, green, blue = planes[:, :, bright].astype(np.int16)
        was_red, _, was_blue = background[:, bright]
        gain = np.maximum(red[-1] - was_red, (red[-1] - blue[-1]) - (was_red - was_blue))
        # Someone who walks past turns a cell once or twice.
        activity = np.maximum(reversals((red + green) // 2) - 1, 0) + 2 * (gain >= _NEW)
        weights = np.zeros(bright.shape, np.float32)
        weights[bright] = activity * np.square(_glow(red, green, blue).mean(axis=0))
        weights[weights < _MIN_CELL] = 0
        found = [_proposal(weights * cells) for cells in islice(regions(weights, _REACH), _MOST)]
        strong = (proposal for proposal in found if proposal.strength >= _MIN_REGION)
        return sorted(strong, key=lambda proposal: -proposal.strength)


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
