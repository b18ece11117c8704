"""Perceptual hashes, and the pairs of them that are close."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fedfire.core.arrays import Integers

Hashes: TypeAlias = NDArray[np.uint64]

NEAR_DUPLICATE_BITS = 6

_COSINES = np.cos(np.pi * np.arange(8)[:, None] * (np.arange(32) + 0.5) / 32)
_BLOCK_BITS = 16


def perceptual_hash(grey: Image.Image) -> int:
    """The 64-bit pHash: which of the lowest 8 x 8 DCT frequencies lie above their median."""
    pixels = np.asarray(grey.resize((32, 32), Image.Resampling.LANCZOS), dtype=np.float64)
    # Rounding keeps arithmetic noise from deciding the bits of a flat image.
    frequencies = (_COSINES @ pixels @ _COSINES.T).round(6)
    return int.from_bytes(np.packbits(frequencies > np.median(frequencies)).tobytes())


def near_pairs(hashes: Hashes) -> Iterator[tuple[Integers, Integers]]:
    """Batches of index pairs that join every two hashes within six bits, in linear memory.

    Equal hashes are joined through one of them, and a pair may come more than once. Two
    hashes within six bits differ by at most one bit in one of their four 16-bit blocks, so
    only such pairs are compared (Norouzi, Punjani and Fleet, "Fast Search in Hamming Space
    with Multi-Index Hashing", 2012).
    """
    distinct, first, copy_of = np.unique(hashes, return_index=True, return_inverse=True)
    copies = np.flatnonzero(first[copy_of] != np.arange(len(hashes)))
    yield first[copy_of[copies]], copies
    for shift in range(0, 64, _BLOCK_BITS):
        blocks = (distinct >> np.uint64(shift)).astype(np.uint16)
        for flip in (0, *(1 << bit for bit in range(_BLOCK_BITS))):
            for left, right in _equal_pairs(blocks ^ np.uint16(flip), blocks):
                distance = np.bitwise_count(distinct[left] ^ distinct[right])
                near = (left < right) & (distance <= NEAR_DUPLICATE_BITS)
                yield first[left[near]], first[right[near]]


def _equal_pairs(
    wanted: NDArray[np.uint16], blocks: NDArray[np.uint16]
) -> Iterator[tuple[Integers, Integers]]:
    order = np.argsort(blocks, kind="stable")
    position = np.searchsorted(blocks[order], wanted, "left")
    end = np.searchsorted(blocks[order], wanted, "right")
    searching = np.flatnonzero(position < end)
    while searching.size:
        yield searching, order[position[searching]]
        position[searching] += 1
        searching = searching[position[searching] < end[searching]]
