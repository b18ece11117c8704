"""A background thread that no error ends, and that says when it is failing or stuck."""

import logging
import threading
import time
from collections.abc import Callable

_RETRY_SECONDS = 1

log = logging.getLogger(__name__)


class Worker:
    """Calls ``step`` over and over. That gives the seconds to pause, unless it is woken."""

    def __init__(self, name: str, step: Callable[[], float], stuck_seconds: float = 30) -> None:
        self._name, self._step, self._stuck_seconds = name, step, stuck_seconds
        self._wake, self.is_stopping = threading.Event(), False
        self._busy_since: float | None = None
        self._error: str | None = None
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    @property
    def error(self) -> str | None:
        if not self._thread.is_alive() and self._thread.ident and not self.is_stopping:
            return "its thread has died"
        since = self._busy_since
        if since is not None and time.monotonic() - since > self._stuck_seconds:
            return "it is stuck"
        return self._error

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._wake.set()

    def stop(self, seconds: float | None) -> bool:
        """Whether it has ended within that time."""
        self.is_stopping = True
        self.wake()
        if self._thread.ident:
            self._thread.join(seconds)
        return not self._thread.is_alive()

    def _run(self) -> None:
        while not self.is_stopping:
            self._busy_since = time.monotonic()
            try:
                pause, self._error = self._step(), None
            except Exception as error:  # noqa: BLE001
                # Only the type: the text may hold an address with its password.
                pause, reason = _RETRY_SECONDS, f"it fails with {type(error).__name__}"
                if reason != self._error:
                    log.error("The thread %s goes on, although %s.", self._name, reason)
                self._error = reason
            self._busy_since = None
            self._wake.wait(pause)
            self._wake.clear()
