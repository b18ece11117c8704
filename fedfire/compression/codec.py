"""What every codec shares: a versioned, checksummed frame around its body."""

import struct
import zlib
from abc import abstractmethod
from typing import ClassVar

from fedfire.core.arrays import Layout, Vector
from fedfire.core.registry import Options

_VERSION = 1
_HEADER = struct.Struct("<BI")  # The version, and the body's CRC-32.


class PayloadError(Exception):
    """Bytes that this codec cannot have written for this layout."""


class WrongLengthError(PayloadError):
    """A payload for another model or another codec."""


class Codec(Options):
    """A way to pack an update into bytes of a known length, and to unpack it.

    ``error_feedback`` asks the sender to add what was lost to its next update.
    """

    error_feedback: ClassVar[bool] = False

    def encode(self, update: Vector, layout: Layout) -> bytes:
        body = self.pack(update, layout)
        return _HEADER.pack(_VERSION, zlib.crc32(body)) + body

    def decode(self, payload: bytes, layout: Layout) -> Vector:
        """A vector of the layout's size, not always finite, or ``PayloadError``."""
        body = memoryview(payload)[_HEADER.size :]
        if len(body) != self.body_size(layout):
            raise WrongLengthError
        if _HEADER.unpack_from(payload) != (_VERSION, zlib.crc32(body)):
            raise PayloadError
        return self.unpack(body, layout)

    @abstractmethod
    def body_size(self, layout: Layout) -> int: ...

    @abstractmethod
    def pack(self, update: Vector, layout: Layout) -> bytes: ...

    @abstractmethod
    def unpack(self, body: memoryview, layout: Layout) -> Vector: ...
