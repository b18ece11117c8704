"""Codecs that send every value, without error feedback."""

from typing import ClassVar

import numpy as np

from fedfire.compression.codec import Codec
from fedfire.core.arrays import Layout, Pixels, Vector


class Float32(Codec):
    """A codec without compression."""

    def body_size(self, layout: Layout) -> int:
        return 4 * layout.size

    def pack(self, update: Vector, layout: Layout) -> bytes:
        return update.astype("<f4", copy=False).tobytes()

    def unpack(self, body: memoryview, layout: Layout) -> Vector:
        return np.frombuffer(body, "<f4")


class Int8(Codec):
    """A codec that quantizes uniformly between each tensor's minimum and maximum.

    It sends a (minimum, step) pair for each tensor, then one code for each value.

    Reference: "Byzantine-Robust Federated Fire Detection with a Rotating Coordinator", section 3.
    """

    bits: ClassVar[int] = 8

    def body_size(self, layout: Layout) -> int:
        return 8 * len(layout.shapes) + (layout.size * self.bits + 7) // 8

    def pack(self, update: Vector, layout: Layout) -> bytes:
        max_code = 2**self.bits - 1
        scales = np.zeros((len(layout.shapes), 2), "<f4")
        codes = np.zeros(layout.size, np.uint8)
        for scale, part in zip(scales, layout.slices.values(), strict=True):
            low = float(update[part].min())
            high = float(update[part].max())
            scale[:] = low, (high - low) / max_code
            step = scale[1]  # As the receiver will read it.
            if 0 < step < np.inf:
                codes[part] = np.rint((update[part] - np.float64(low)) / step).clip(0, max_code)
        return scales.tobytes() + self._pack_codes(codes).tobytes()

    def unpack(self, body: memoryview, layout: Layout) -> Vector:
        scales = np.frombuffer(body, "<f4", 2 * len(layout.shapes)).reshape(-1, 2)
        codes = self._unpack_codes(np.frombuffer(body, np.uint8, offset=scales.nbytes))
        update = np.empty(layout.size, np.float32)
        with np.errstate(all="ignore"):
            for (low, step), part in zip(scales, layout.slices.values(), strict=True):
                update[part] = codes[part] * step + low
        return update

    def _pack_codes(self, codes: Pixels) -> Pixels:
        return codes

    def _unpack_codes(self, packed: Pixels) -> Pixels:
        return packed


class Int4(Int8):
    """The same with four bits: two codes to a byte, the first in the low half."""

    bits: ClassVar[int] = 4

    def _pack_codes(self, codes: Pixels) -> Pixels:
        even = np.pad(codes, (0, codes.size % 2))
        return even[::2] | even[1::2] << np.uint8(4)

    def _unpack_codes(self, packed: Pixels) -> Pixels:
        return np.column_stack([packed & 15, packed >> 4]).ravel()
