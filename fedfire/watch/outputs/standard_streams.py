"""Standard output and standard error, which may be a full pipe, a closed one or a full disk."""

import io
import select
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, redirect_stderr, suppress
from typing import TextIO, cast

from fedfire.core.logs import log_to_stderr
from fedfire.watch.alarms.events import Event
from fedfire.watch.health.worker import Worker
from fedfire.watch.outputs.base import Output, UnreachableError

_MAX_WAITING_WRITES = 1000


class StandardOutput(Output):
    def __init__(self, render: Callable[[Event], str]) -> None:
        self._render, self._stream = render, sys.stdout

    def deliver(self, event: Event) -> None:
        if not self._stream:
            raise UnreachableError("it is closed")
        try:
            _write_unbuffered(self._stream, self._render(event) + "\n")
        except OSError as error:
            raise UnreachableError(error.strerror) from None


@contextmanager
def nonblocking_stderr() -> Iterator[None]:
    """Meanwhile the log, warnings and progress bars never wait. At worst the oldest are lost."""
    try:
        with closing(_BackgroundStream(sys.stderr)) as own, redirect_stderr(cast(TextIO, own)):
            log_to_stderr()
            yield
    finally:
        log_to_stderr()


class _BackgroundStream(io.TextIOBase):
    def __init__(self, stream: TextIO) -> None:
        self._stream, self._waiting = stream, deque[str](maxlen=_MAX_WAITING_WRITES)
        self._worker = Worker("stderr", self._drain)
        self._worker.start()

    def write(self, text: str) -> int:
        self._waiting.append(text)
        self._worker.wake()
        return len(text)

    def isatty(self) -> bool:
        return bool(self._stream) and self._stream.isatty()

    def close(self) -> None:
        deadline = time.monotonic() + 1
        while self._waiting and not self.closed and time.monotonic() < deadline:
            time.sleep(0.01)
        self._worker.stop(0.5)
        super().close()

    def _drain(self) -> float:
        while self._waiting and self._stream:
            with suppress(OSError, ValueError):
                _write_unbuffered(self._stream, self._waiting.popleft())
        return 60


def _write_unbuffered(stream: TextIO, text: str) -> None:
    """A thread that hangs in a buffered stream holds its lock, and Python could not exit."""
    raw = getattr(stream.buffer, "raw", stream.buffer)
    content = text.encode(stream.encoding, "backslashreplace")
    while content:
        if (written := raw.write(content)) is None:  # Someone has made the pipe non-blocking.
            select.select([], [raw], [])
        content = content[written or 0 :]
