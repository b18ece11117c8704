"""The few passes over a round's updates, each in pieces that stay in the processor's cache."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from fedfire.core.arrays import Doubles, Matrix, Vector

_NETWORK_LIMIT = 64  # Beyond this many rows, NumPy's sort beats a sorting network.


def inner_products(rows: Matrix) -> Doubles:
    """The Gram matrix. Summing pieces as doubles keeps small distances between long rows."""
    gram = np.zeros((len(rows), len(rows)))
    for columns in _pieces(rows.shape[1], 4096):
        gram += rows[:, columns] @ rows[:, columns].T
    return gram


def weighted_sum(weights: Doubles, rows: Matrix) -> Vector:
    """Row by row and without BLAS, so that every processor gives the same bytes."""
    total = np.zeros(rows.shape[1], np.float32)
    terms = [(np.float32(weights[row]), rows[row]) for row in np.flatnonzero(weights)]
    for columns in _pieces(rows.shape[1], 65536):
        piece = total[columns]
        product = np.empty_like(piece)
        for weight, row in terms:
            piece += np.multiply(row[columns], weight, out=product)
    return total


def sort_columns(rows: Matrix) -> Matrix:
    ordered = np.empty_like(rows)
    if len(rows) > _NETWORK_LIMIT:
        for columns in _pieces(rows.shape[1], 256):
            piece = rows[:, columns].T.copy()
            piece.sort()
            ordered[:, columns] = piece.T
        return ordered
    for columns in _pieces(rows.shape[1], 8200):
        lanes = list(rows[:, columns].copy())
        spare = np.empty_like(lanes[0])
        for low, high in _comparators(len(rows)):
            np.minimum(lanes[low], lanes[high], out=spare)
            np.maximum(lanes[low], lanes[high], out=lanes[high])
            lanes[low], spare = spare, lanes[low]
        np.stack(lanes, out=ordered[:, columns])
    return ordered


@cache
def _comparators(count: int) -> list[tuple[int, int]]:
    """Batcher's merge exchange (Knuth, "The Art of Computer Programming", algorithm 5.2.2M)."""
    pairs = []
    top = bit = (1 << (count - 1).bit_length()) // 2
    while bit:
        span, side, gap = top, 0, bit
        while gap:
            pairs += [(row, row + gap) for row in range(count - gap) if row & bit == side]
            span, side, gap = span // 2, bit, span - bit
        bit //= 2
    return pairs


def _pieces(length: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, length, size))
