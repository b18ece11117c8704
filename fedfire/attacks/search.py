"""A line search for the strength at which an attack gets furthest past the defense."""

from collections.abc import Callable

import numpy as np

from fedfire.attacks.base import Insight
from fedfire.core.arrays import Vector

_COARSE = (0.25, 1, 4, 16, 64)
_FINER = (2, 2**0.5)


def strongest(forge: Callable[[float], Vector], insight: Insight) -> Vector:
    """The forgery that moves the aggregate furthest from the honest mean."""
    shifts: dict[float, float] = {}

    def shift(strength: float) -> float:
        if strength not in shifts:
            aggregate = insight.rehearse(forge(strength)).aggregate
            shifts[strength] = float(np.linalg.norm(aggregate - insight.mean))
        return shifts[strength]

    best: float = max(_COARSE, key=shift)
    for ratio in _FINER:
        best = max((best / ratio, best, best * ratio), key=shift)
    return forge(best)
