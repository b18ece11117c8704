"""No compression."""

import numpy as np

from fedfire.compression.codec import Codec
from fedfire.core.arrays import Layout, Vector


class Float32(Codec):
    def body_size(self, layout: Layout) -> int:
        return 4 * layout.size

    def pack(self, update: Vector, layout: Layout) -> bytes:
        return update.astype("<f4", copy=False).tobytes()

    def unpack(self, body: memoryview, layout: Layout) -> Vector:
        return np.frombuffer(body, "<f4")
