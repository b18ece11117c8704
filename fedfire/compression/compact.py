"""The signs of the largest values, at about one byte each, with error feedback.

Each tensor sends the same fraction of its values, and their mean magnitude. Positions are in the
Elias-Fano code, which is within a bit of their entropy and yet has a fixed length. Small tensors,
such as an output layer, matter much and cost little, so they are sent whole as bfloat16.

References: Sattler, Wiedemann, Mueller and Samek, "Robust and Communication-Efficient Federated
Learning from Non-IID Data", 2019; Vigna, "Quasi-Succinct Indices", 2013.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from fedfire.compression.codec import Codec, PayloadError
from fedfire.compression.top_k import largest
from fedfire.core.arrays import Layout, Vector

_MAX_WHOLE_SIZE = 512


class Compact(Codec):
    """A codec that sends each tensor's largest ``fraction`` as signs, and small tensors whole."""

    error_feedback: ClassVar[bool] = True

    fraction: float = Field(1 / 32, gt=0, le=0.5)

    def body_size(self, layout: Layout) -> int:
        return sum(form.length for form in self._forms(layout))

    def pack(self, update: Vector, layout: Layout) -> bytes:
        parts = zip(self._forms(layout), layout.slices.values(), strict=True)
        return b"".join(form.pack(update[part]) for form, part in parts)

    def unpack(self, body: memoryview, layout: Layout) -> Vector:
        tensors = []
        start = 0
        for form in self._forms(layout):
            tensors.append(form.unpack(body[start : start + form.length]))
            start += form.length
        return np.concatenate(tensors)

    def _forms(self, layout: Layout) -> "list[_Whole | _Signs]":
        return [self._form(part.stop - part.start) for part in layout.slices.values()]

    def _form(self, size: int) -> "_Whole | _Signs":
        if size <= _MAX_WHOLE_SIZE:
            return _Whole(size)
        return _Signs(size, max(1, int(self.fraction * size)))


@dataclass(frozen=True)
class _Whole:
    """A tensor as the upper half of each float32. Error feedback makes up for the lower."""

    size: int

    @property
    def length(self) -> int:
        return 2 * self.size

    def pack(self, values: Vector) -> bytes:
        return values.astype("<f4").view("<u2")[1::2].tobytes()

    def unpack(self, body: memoryview) -> Vector:
        upper_halves = np.frombuffer(body, "<u2").astype(np.uint32)
        return (upper_halves << np.uint32(16)).view(np.float32)


@dataclass(frozen=True)
class _Signs:
    """A tensor as the signs and positions of ``count`` values.

    First comes a float32 magnitude. Then bits: the signs, the positions' low bits, and their high
    bits in unary.
    """

    size: int
    count: int

    @property
    def low_bits(self) -> int:
        return (self.size // self.count).bit_length() - 1

    @property
    def unary_bits(self) -> int:
        return self.count + ((self.size - 1) >> self.low_bits)

    @property
    def length(self) -> int:
        bits = self.count * (1 + self.low_bits) + self.unary_bits
        return 4 + (bits + 7) // 8

    def pack(self, values: Vector) -> bytes:
        positions = largest(values, self.count)
        magnitude = np.abs(values[positions]).mean(dtype=np.float64).astype("<f4")
        low = (positions >> np.arange(self.low_bits)[:, None]) & 1
        unary = np.zeros(self.unary_bits, np.bool_)
        unary[(positions >> self.low_bits) + np.arange(self.count)] = True
        bits = np.concatenate([values[positions] < 0, low.ravel() == 1, unary])
        return bytes(magnitude.tobytes() + np.packbits(bits).tobytes())

    def unpack(self, body: memoryview) -> Vector:
        magnitude = np.frombuffer(body, "<f4", 1)[0]
        bits = np.unpackbits(np.frombuffer(body, np.uint8, offset=4))
        unary_start = self.count * (1 + self.low_bits)
        negative, low, unary = np.split(bits, [self.count, unary_start])
        ones = np.flatnonzero(unary)
        if ones.size != self.count:
            raise PayloadError

        positions = (ones - np.arange(self.count)) << self.low_bits
        for bit, row in enumerate(low.reshape(self.low_bits, self.count)):
            positions |= row.astype(np.int64) << bit
        if positions[-1] >= self.size or (np.diff(positions) <= 0).any():
            raise PayloadError

        values = np.zeros(self.size, np.float32)
        values[positions] = np.where(negative, -magnitude, magnitude)
        return values
