"""Codecs that send every value."""

from typing import ClassVar

import numpy as np

from fedfire.compression.codec import Codec
from fedfire.core.arrays import Layout, Pixels, Vector

# Uniform quantization between each tensor's minimum and maximum, without error feedback.
#
# Reference: "Byzantine-Robust Federated Fire Detection with a Rotating Coordinator", section 3.


class Int8(Codec):
    """A (minimum, step) pair for each tensor, then one code for each value."""

    bits: ClassVar[int] = 8

    def body_size(self, layout: Layout) -> int:
        return 8 * len(layout.shapes) + (layout.size * self.bits + 7) // 8

    def pack(self, update: Vector, layout: Layout) -> bytes:
        top = 2**self.bits - 1
        scales = np.zeros((len(layout.shapes), 2), "<f4")
        codes = np.zeros(layout.size, np.uint8)
        for scale, part in zip(scales, layout.slices.values(), strict=True):
            low, high = float(update[part].min()), float(update[part].max())
            scale[:] = low, (high - low) / top
            if 0 < scale[1] < np.inf:
                codes[part] = np.rint((update[part] - np.float64(low)) / scale[1]).clip(0, top)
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
    """Two codes to a byte, the first in the low half."""

    bits: ClassVar[int] = 4

    def _pack_codes(self, codes: Pixels) -> Pixels:
        even = np.pad(codes, (0, codes.size % 2))
        return even[::2] | even[1::2] << np.uint8(4)

    def _unpack_codes(self, packed: Pixels) -> Pixels:
        return np.column_stack([packed & 15, packed >> 4]).ravel()


# No compression.


class Float32(Codec):
    def body_size(self, layout: Layout) -> int:
        return 4 * layout.size

    def pack(self, update: Vector, layout: Layout) -> bytes:
        return update.astype("<f4", copy=False).tobytes()

    def unpack(self, body: memoryview, layout: Layout) -> Vector:
        return np.frombuffer(body, "<f4")
