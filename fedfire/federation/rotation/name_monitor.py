"""Notices when a peer's host name resolves again, or to another address."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address

_SECONDS_BETWEEN_LOOKUPS = 2


class NameMonitor:
    """Calls ``changed``, on a thread of its own, when the system's resolver has a new answer.

    gRPC looks a name up at most every 30 seconds, and after failures backs off to two minutes.
    No option shortens that back-off.
    """

    def __init__(self, address: str, changed: Callable[[], None]) -> None:
        self._host, self._changed = address.rpartition(":")[0].strip("[]"), changed
        self._answer: set[str | int] = set()
        self._looking = threading.Lock()

    def check(self) -> None:
        """For after a failed call. It returns at once, as a lookup can take many seconds."""
        if not _is_ip_address(self._host) and self._looking.acquire(blocking=False):
            threading.Thread(target=self._look_up, daemon=True).start()

    def _look_up(self) -> None:
        before, self._answer = self._answer, set()
        with suppress(OSError, UnicodeError):  # The latter for a name that DNS cannot hold.
            self._answer = {found[4][0] for found in socket.getaddrinfo(self._host, None)}
        if self._answer and self._answer != before:
            self._changed()
        time.sleep(_SECONDS_BETWEEN_LOOKUPS)
        self._looking.release()


def _is_ip_address(host: str) -> bool:
    with suppress(ValueError):
        return bool(ip_address(host))
    return False
