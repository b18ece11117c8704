"""When a failed request is sent again, and how long that waits."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TypeVar

from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from fedfire.core.errors import DownloadError

Result = TypeVar("Result")

BACKOFF_SECONDS = (0.5, 1, 2, 4, 8)
LONGEST_WAIT_SECONDS = 120
MAX_FAILURES_IN_A_ROW = 8
_NOTICEABLE_SECONDS = 3
_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}

log = logging.getLogger(__name__)


class TransferError(DownloadError):
    """A request failed. ``cause`` is the clause without the remedy, for callers with their own."""

    def __init__(self, cause: str, when: str = "later") -> None:
        super().__init__(f"{cause}; run the command again {when}.")
        self.cause, self.when = cause, when


class RateLimitError(TransferError):
    """The server asks for a longer wait than is worth sitting out."""


class TransientError(TransferError):
    """Another attempt may succeed. One that ``progressed`` starts the backoff anew."""

    def __init__(
        self, cause: str, when: str = "later", retry_after: float = 0, *, progressed: bool = False
    ) -> None:
        super().__init__(cause, when)
        self.retry_after, self.progressed = retry_after, progressed


def refusal(host: str, status: int, headers: Mapping[str, str]) -> TransferError:
    """The error for an answer that is no success."""
    cause, seconds = f"{host} refused the request (status {status})", 0.0
    with suppress(KeyError, InvalidHeader, ValueError, OverflowError):
        seconds = Retry().parse_retry_after(headers["Retry-After"])
    if seconds > LONGEST_WAIT_SECONDS:
        return RateLimitError(cause, f"in {seconds / 60:.0f} minutes")
    when = "in an hour" if status in {403, 429} else "later"
    # GitHub throttles with 403 too.
    if status in _TRANSIENT_STATUSES or (status == 403 and "Retry-After" in headers):
        return TransientError(cause, when, seconds)
    return TransferError(cause, when)


class Backoff:
    """Retries for the threads that share a server: when one is told to wait, all of them do.

    An HTTP library's own retries end once the headers have come, and a download breaks after that.
    """

    def __init__(self) -> None:
        self._resume_at, self._cancelled = 0.0, threading.Event()
        self._failures: list[TransferError] = []  # Since the last success.

    def cancel(self) -> None:
        """End every wait, so that Ctrl-C need not sit one out."""
        self._cancelled.set()

    def retry(self, attempt: Callable[[], Result]) -> Result:
        """A server that is down, or wants a long pause, is not asked for anything more."""
        if failures := self._failures[:]:
            is_limited = any(isinstance(failure, RateLimitError) for failure in failures)
            if is_limited or len(failures) >= MAX_FAILURES_IN_A_ROW:
                raise TransferError(failures[-1].cause, failures[-1].when)
        try:
            result = self._until_success(attempt)
        except TransferError as error:
            if isinstance(error, TransientError | RateLimitError):
                self._failures.append(error)
            raise
        self._failures = [old for old in self._failures if isinstance(old, RateLimitError)]
        return result

    def _until_success(self, attempt: Callable[[], Result]) -> Result:
        pauses, pause = iter(BACKOFF_SECONDS), 0.0
        while True:
            self._wait(max(pause, self._resume_at - time.monotonic()))
            try:
                return attempt()
            except TransientError as error:
                if error.progressed:
                    pauses = iter(BACKOFF_SECONDS)
                if not (pause := next(pauses, 0)):
                    raise
                now = time.monotonic()
                if error.retry_after >= _NOTICEABLE_SECONDS and self._resume_at <= now:
                    log.info("%s; waiting %.0f s, as it asks.", error.cause, error.retry_after)
                self._resume_at = max(self._resume_at, now + error.retry_after)

    def _wait(self, seconds: float) -> None:
        if self._cancelled.wait(seconds):
            raise TransferError("The download was cancelled", "to resume")
