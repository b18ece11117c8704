"""Reads a live camera on a thread of its own, and keeps only its newest frame."""

import threading
from collections import deque

from fedfire.watch.frames import Frame
from fedfire.watch.settings import Camera
from fedfire.watch.sources import AccessDeniedError, SourceError, live_frames

_RETRY_SECONDS = 1
_REFUSED_RETRY_SECONDS = 60  # Cameras lock an account after a few wrong passwords.


class StreamReader:
    """``trouble`` says why the last connection ended."""

    def __init__(self, camera: Camera) -> None:
        self._camera, self.trouble = camera, "it sends nothing"
        self._newest: deque[Frame] = deque(maxlen=1)
        self._closed, self._hang_up = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()

    def take(self) -> Frame | None:
        """The newest frame, unless it has been taken."""
        return self._newest.pop() if self._newest else None

    def reconnect(self) -> None:
        self._hang_up.set()

    def close(self) -> None:
        self._closed.set()
        self._thread.join(0.5)

    def _read(self) -> None:
        pause = 0.0
        while not self._closed.wait(pause):
            self._hang_up.clear()
            pause = _RETRY_SECONDS
            try:
                for frame in live_frames(self._camera):
                    self._newest.append(frame)
                    self.trouble = "it has stopped sending"
                    pause = min(_RETRY_SECONDS, 0.5 / self._camera.rate)  # For snapshot addresses.
                    if self._closed.is_set() or self._hang_up.is_set():
                        break
            except AccessDeniedError as error:
                self.trouble, pause = str(error), _REFUSED_RETRY_SECONDS
            except SourceError as error:
                self.trouble = str(error)
            except Exception as error:  # noqa: BLE001
                # Whatever a camera sends, try again. Only the type: the text may hold the address.
                self.trouble = f"it cannot be read ({type(error).__name__})"
