"""Array types, and the layout of a model's tensors in one flat vector."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.float32]
Matrix: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Pixels: TypeAlias = NDArray[np.uint8]


_CACHE_LINE = 64


def aligned_zeros(size: int) -> Vector:
    """NumPy aligns to 16 bytes only, so that half of all 32-byte loads can straddle a line."""
    room = np.zeros(size + _CACHE_LINE, np.float32)
    start = -room.ctypes.data % _CACHE_LINE // room.itemsize
    return room[start : start + size]


@dataclass(frozen=True)
class Layout:
    """The names and shapes of the tensors that lie end to end in a flat vector."""

    shapes: Mapping[str, tuple[int, ...]]

    @cached_property
    def slices(self) -> dict[str, slice]:
        slices = {}
        start = 0
        for name, shape in self.shapes.items():
            end = start + math.prod(shape)
            slices[name] = slice(start, end)
            start = end
        return slices

    @cached_property
    def size(self) -> int:
        return sum(math.prod(shape) for shape in self.shapes.values())

    def split(self, vector: Vector) -> dict[str, Vector]:
        """Views of the tensors: writing to one writes to the vector."""
        return {name: vector[part].reshape(self.shapes[name]) for name, part in self.slices.items()}

    def join(self, tensors: Mapping[str, NDArray[np.generic]]) -> Vector:
        return np.concatenate([tensors[name].ravel() for name in self.shapes], dtype=np.float32)
