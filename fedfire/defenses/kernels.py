"""The few passes over a round's updates, each in pieces that stay in the processor's cache."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from fedfire.core.arrays import Doubles, Matrix, Vector

_MAX_NETWORK_ROWS = 64  # Beyond this many, NumPy's sort beats a sorting network.

# The columns in one piece.
_GRAM_PIECE = 4096
_SUM_PIECE = 65536
_SORT_PIECE = 256
_NETWORK_PIECE = 8200


def inner_products(rows: Matrix) -> Doubles:
    """The Gram matrix. Summing pieces as doubles keeps small distances between long rows."""
    gram = np.zeros((len(rows), len(rows)))
    for columns in _pieces(rows.shape[1], _GRAM_PIECE):
        gram += rows[:, columns] @ rows[:, columns].T
    return gram


def weighted_sum(weights: Doubles, rows: Matrix) -> Vector:
    """Row by row and without BLAS, so that every processor gives the same bytes."""
    total = np.zeros(rows.shape[1], np.float32)
    terms = [(np.float32(weights[row]), rows[row]) for row in np.flatnonzero(weights)]
    for columns in _pieces(rows.shape[1], _SUM_PIECE):
        piece = total[columns]
        product = np.empty_like(piece)
        for weight, row in terms:
            piece += np.multiply(row[columns], weight, out=product)
    return total


def sort_columns(rows: Matrix) -> Matrix:
    if len(rows) <= _MAX_NETWORK_ROWS:
        return _sort_by_network(rows)

    ordered = np.empty_like(rows)
    for columns in _pieces(rows.shape[1], _SORT_PIECE):
        piece = rows[:, columns].T.copy()
        piece.sort()
        ordered[:, columns] = piece.T
    return ordered


def _sort_by_network(rows: Matrix) -> Matrix:
    """Compares whole rows with each other, and so sorts all columns at once."""
    ordered = np.empty_like(rows)
    for columns in _pieces(rows.shape[1], _NETWORK_PIECE):
        lanes = list(rows[:, columns].copy())
        spare = np.empty_like(lanes[0])
        for low, high in _comparators(len(rows)):
            smaller = np.minimum(lanes[low], lanes[high], out=spare)
            np.maximum(lanes[low], lanes[high], out=lanes[high])
            spare = lanes[low]
            lanes[low] = smaller
        np.stack(lanes, out=ordered[:, columns])
    return ordered


@cache
def _comparators(count: int) -> list[tuple[int, int]]:
    """Batcher's merge exchange (Knuth, "The Art of Computer Programming", algorithm 5.2.2M)."""
    pairs = []
    top_bit = (1 << (count - 1).bit_length()) // 2
    bit = top_bit
    while bit:
        span = top_bit
        side = 0
        gap = bit
        while gap:
            pairs += [(row, row + gap) for row in range(count - gap) if row & bit == side]
            gap = span - bit
            span //= 2
            side = bit
        bit //= 2
    return pairs


def _pieces(length: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, length, size))
