"""The largest values of an update as (value, index) pairs, with error feedback.

Reference: Stich, Cordonnier and Jaggi, "Sparsified SGD with Memory", 2018.
"""

from typing import ClassVar

import numpy as np
from pydantic import Field

from fedfire.compression.codec import Codec, PayloadError
from fedfire.core.arrays import Integers, Layout, Vector


class TopK(Codec):
    """A codec that sends the largest ``fraction`` as float32, then their ascending indices."""

    error_feedback: ClassVar[bool] = True

    fraction: float = Field(0.05, gt=0, le=1)

    def body_size(self, layout: Layout) -> int:
        return 8 * self._count(layout)

    def pack(self, update: Vector, layout: Layout) -> bytes:
        indices = largest(update, self._count(layout))
        return update[indices].astype("<f4").tobytes() + indices.astype("<u4").tobytes()

    def unpack(self, body: memoryview, layout: Layout) -> Vector:
        values = np.frombuffer(body, "<f4", self._count(layout))
        indices = np.frombuffer(body, "<u4", offset=values.nbytes)
        if indices[-1] >= layout.size or (indices[1:] <= indices[:-1]).any():
            raise PayloadError
        update = np.zeros(layout.size, np.float32)
        update[indices] = values
        return update

    def _count(self, layout: Layout) -> int:
        return max(1, int(self.fraction * layout.size))


def largest(update: Vector, count: int) -> Integers:
    """The ascending indices of the largest magnitudes. NaN counts as the largest of all."""
    magnitudes = np.abs(update)
    magnitudes[np.isnan(magnitudes)] = np.inf
    threshold = np.partition(magnitudes, -count)[-count]
    # Ties go to the lowest indices; argpartition would settle them differently on each CPU.
    kept = magnitudes > threshold
    ties = np.flatnonzero(magnitudes == threshold)
    kept[ties[: count - np.count_nonzero(kept)]] = True
    return np.flatnonzero(kept)
