"""Cuts JPEG images out of a byte stream by their own markers.

Cameras get multipart's boundaries, headers and lengths wrong in every way, so those are skipped.
"""

import re

from fedfire.data.media.images import MAX_BYTES
from fedfire.data.media.video import SourceError

JPEG_START = b"\xff\xd8\xff"

_START = 0xD8
_END = 0xD9
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")  # Not stuffed zeros, padding or restarts.


class JpegSplitter:
    """A splitter that is fed a stream's chunks, and gives its JPEG images whole."""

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
        """Empty if the buffer holds no whole image yet."""
        buffer = self._buffer
        if not self._scanned and not self._skip_to_start():
            return b""
        while marker := _MARKER.search(buffer, self._scanned):
            at = marker.start()
            kind = buffer[at + 1]
            if kind == _END:
                return self._cut(at + 2)
            if kind == _START:  # Some cameras leave the end out.
                return self._cut(at)
            if len(buffer) < at + 4:
                self._scanned = at
                return b""
            # A segment is skipped whole: it may hold a thumbnail with markers of its own.
            self._scanned = at + 2 + int.from_bytes(buffer[at + 2 : at + 4])
        self._scanned = max(self._scanned, len(buffer) - 1)
        return b""

    def _skip_to_start(self) -> bool:
        """Drops what lies before the next image, and says whether one has begun."""
        start = self._buffer.find(JPEG_START)
        if start < 0:
            del self._buffer[: 1 - len(JPEG_START)]  # The last bytes may be half a start.
            return False
        del self._buffer[:start]
        self._scanned = 2
        return True

    def _cut(self, end: int) -> bytes:
        image = bytes(self._buffer[:end])
        del self._buffer[:end]
        self._scanned = 0
        return image
