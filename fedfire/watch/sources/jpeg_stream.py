"""Cuts JPEG images out of a byte stream by their own markers.

Cameras get multipart's boundaries, headers and lengths wrong in every way, so those are skipped.
"""

import re

from fedfire.data.media.decoding import SourceError
from fedfire.data.media.images import MAX_BYTES

JPEG_START = b"\xff\xd8\xff"

_START, _END = 0xD8, 0xD9
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")  # Not stuffed zeros, padding or restarts.


class JpegSplitter:
    def __init__(self) -> None:
        self._buffer = bytearray()
        self._scanned = 0  # Zero until an image has begun.

    def feed(self, chunk: bytes) -> list[bytes]:
        """The images that this chunk completes."""
        self._buffer += chunk
        if len(self._buffer) > MAX_BYTES:
            raise SourceError(f"it sends an image of over {MAX_BYTES // 2**20} MiB")
        return list(iter(self._next_image, b""))

    def rest(self) -> list[bytes]:
        """An image that has begun, at the stream's end."""
        return [bytes(self._buffer)] if self._scanned else []

    def _next_image(self) -> bytes:
        buffer = self._buffer
        if not self._scanned:
            start = buffer.find(JPEG_START)
            del buffer[: start if start >= 0 else 1 - len(JPEG_START)]
            if start < 0:
                return b""
            self._scanned = 2
        while marker := _MARKER.search(buffer, self._scanned):
            at = marker.start()
            if (kind := buffer[at + 1]) in (_START, _END):  # Some cameras leave the end out.
                end = at + 2 * (kind == _END)
                image, self._scanned = bytes(buffer[:end]), 0
                del buffer[:end]
                return image
            if len(buffer) < at + 4:
                self._scanned = at
                return b""
            # A segment is skipped whole: it may hold a thumbnail with markers of its own.
            self._scanned = at + 2 + int.from_bytes(buffer[at + 2 : at + 4])
        self._scanned = max(self._scanned, len(buffer) - 1)
        return b""
