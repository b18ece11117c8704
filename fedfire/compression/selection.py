"""Chooses the values that a sparse codec sends."""

import numpy as np

from fedfire.core.arrays import Integers, Vector


def largest(update: Vector, count: int) -> Integers:
    """The ascending indices of the largest magnitudes. NaN counts as the largest of all."""
    sizes = np.abs(update)
    sizes[np.isnan(sizes)] = np.inf
    least = np.partition(sizes, -count)[-count]
    # Ties go to the lowest indices; argpartition would settle them differently on each CPU.
    kept = sizes > least
    kept[np.flatnonzero(sizes == least)[: count - np.count_nonzero(kept)]] = True
    return np.flatnonzero(kept)
