"""A rectangle in a picture, as shares of its width and height."""

from collections.abc import Iterator
from typing import NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from fedfire.core.arrays import Pixels

Level = TypeVar("Level", bound=np.generic)


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, cells: NDArray[np.bool_]) -> Self:
        """The least box that holds the true cells of a grid over the picture."""
        rows, columns = (np.flatnonzero(cells.any(axis=axis)).tolist() for axis in (1, 0))
        height, width = cells.shape
        return cls(
            columns[0] / width, rows[0] / height, (columns[-1] + 1) / width, (rows[-1] + 1) / height
        )

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    def holds(self, x: float, y: float) -> bool:
        return self.left <= x <= self.right and self.top <= y <= self.bottom

    def overlaps(self, other: "Box") -> bool:
        across = min(self.right, other.right) > max(self.left, other.left)
        return across and min(self.bottom, other.bottom) > max(self.top, other.top)

    def crop(self, pixels: NDArray[Level]) -> NDArray[Level]:
        height, width = pixels.shape[:2]
        return np.ascontiguousarray(
            pixels[_span(self.top, self.bottom, height), _span(self.left, self.right, width)]
        )


WHOLE = Box(0, 0, 1, 1)


def square(centre: tuple[float, float], side: int, pixels: Pixels) -> Box:
    """A square of ``side`` pixels, moved inside the picture if need be."""
    height, width, _ = pixels.shape
    left, top = (
        min(max(round(share * length) - side // 2, 0), length - side)
        for share, length in zip(centre, (width, height), strict=True)
    )
    return Box(left / width, top / height, (left + side) / width, (top + side) / height)


def regions(weights: NDArray[np.floating], reach: int = 1) -> Iterator[NDArray[np.bool_]]:
    """The groups of positive cells that lie within ``reach`` of each other, highest peak first."""
    left = weights > 0
    while left.any():
        region = np.zeros_like(left)
        region.flat[np.where(left, weights, 0).argmax()] = True
        while not np.array_equal(grown := _dilated(region, reach) & left, region):
            region = grown
        left &= ~region
        yield region


def _dilated(cells: NDArray[np.bool_], reach: int) -> NDArray[np.bool_]:
    grown = cells.copy()
    for _ in range(reach):
        for view in (grown, grown.T):
            view[1:] |= view[:-1]
            view[:-1] |= view[1:]
    return grown


def _span(start: float, end: float, length: int) -> slice:
    first = min(round(start * length), length - 1)
    return slice(first, max(round(end * length), first + 1))
