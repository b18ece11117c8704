"""What each pixel's brightness did during a window: the motion network's input.

None of the maps depends on the number of frames, so one network serves every frame rate.
"""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from fedfire.core.arrays import Pixels
from fedfire.model.motion.window import Window

COARSE = 3  # The second scale, at which a large flame looks like a small one.


class Map(IntEnum):
    """One plane of the maps."""

    MEAN = 0
    BRIGHTEST = 1
    DARKEST = 2
    LAST = 3
    STEP = 4  # The mean change from frame to frame.
    STEADY_STEP = 5  # The same in the calmest third. A passer-by leaves one third calm.
    REVERSAL = 6  # How much of each change the next one undoes.
    DRIFT = 7  # The change from the first half to the second.
    ROUGHNESS = 8  # How unlike its neighbours a pixel changes. A blinking lamp changes as one.
    LAST_STEP = 9
    FLUX_STEP = 10  # The mean change of the light around it. What only trembles keeps its light.
    DEVIATION = 11


def motion_maps(window: Window | Pixels) -> Pixels:
    """Of shape (maps, height, width)."""
    frames = np.asarray(window)
    steps = _distance(frames[1:], frames[:-1])
    step_sums = steps[1:].sum(axis=0, dtype=np.uint16) + steps[:-1].sum(axis=0, dtype=np.uint16)
    leap_sums = _distance(frames[2:], frames[:-2]).sum(axis=0, dtype=np.uint16)
    thirds = [_mean(third) for third in np.array_split(steps, 3)]
    half = len(frames) // 2
    changes = np.subtract(frames[1:], frames[:-1], dtype=np.int16)

    maps = np.empty((len(Map), *frames.shape[1:]), np.uint8)
    maps[Map.MEAN] = _mean(frames)
    maps[Map.BRIGHTEST] = frames.max(axis=0)
    maps[Map.DARKEST] = frames.min(axis=0)
    maps[Map.LAST] = frames[-1]
    maps[Map.STEP] = _compand(_mean(steps))
    maps[Map.STEADY_STEP] = _compand(np.minimum.reduce(thirds))
    maps[Map.REVERSAL] = _compand((step_sums - leap_sums) / np.float32(2 * len(steps) - 2))
    maps[Map.DRIFT] = _compand(np.abs(_mean(frames[-half:]) - _mean(frames[:half])))
    maps[Map.ROUGHNESS] = _compand(_roughness(changes))
    maps[Map.LAST_STEP] = 128 + frames[-1] // 2 - frames[-2] // 2
    maps[Map.FLUX_STEP] = _flux_step(changes)
    maps[Map.DEVIATION] = _compand(_mean(_distance(frames, maps[Map.MEAN])))
    return maps


def coarse(window: Window | Pixels) -> Pixels:
    """The frames at the second scale."""
    frames = np.asarray(window)
    rows = frames[:, ::COARSE].astype(np.uint16)
    for offset in range(1, COARSE):
        rows += frames[:, offset::COARSE]
    cells = rows[:, :, ::COARSE].copy()
    for offset in range(1, COARSE):
        cells += rows[:, :, offset::COARSE]
    return (cells // COARSE**2).astype(np.uint8)


def _distance(one: Pixels, other: Pixels) -> Pixels:
    distance: Pixels = np.maximum(one, other) - np.minimum(one, other)
    return distance


def _mean(frames: Pixels) -> NDArray[np.float32]:
    mean: NDArray[np.float32] = frames.sum(axis=0, dtype=np.uint16) / np.float32(len(frames))
    return mean


def _flux_step(changes: NDArray[np.int16]) -> Pixels:
    """Over eight pixels a side, of which every second is summed."""
    _, height, width = changes.shape
    sums = np.pad(changes[:, ::2, ::2], ((0, 0), (1, 2), (1, 2)), mode="edge")
    for reach in (1, 2):
        sums = sums[:, reach:] + sums[:, :-reach]
        sums = sums[:, :, reach:] + sums[:, :, :-reach]
    steps = np.abs(sums).sum(axis=0, dtype=np.int32) / np.float32(16 * len(changes))
    levels = _compand(steps).astype(np.uint8)
    return levels.repeat(2, axis=0).repeat(2, axis=1)[:height, :width]


def _roughness(changes: NDArray[np.int16]) -> NDArray[np.float32]:
    diagonal = np.abs(changes[:, 1:, 1:] - changes[:, :-1, :-1]).sum(axis=0, dtype=np.int16)
    return np.pad(diagonal / np.float32(2 * len(changes)), (0, 1), mode="edge")


def _compand(levels: NDArray[np.floating]) -> NDArray[np.floating]:
    """By the square root, so that a byte keeps the faint changes too."""
    companded: NDArray[np.floating] = np.minimum(24 * np.sqrt(levels), 255)
    return companded
