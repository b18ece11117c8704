"""When a camera may use the verifier that all cameras share, and what if it does not answer."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from enum import IntEnum
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from fedfire.core.arrays import Pixels
from fedfire.model.detector.detector import Logits

Subject = TypeVar("Subject")

MAX_WAIT_SECONDS = 5
BEHIND = f"the verifier is over {MAX_WAIT_SECONDS} s behind, so the screener alone raises alarms"
FAILED = "the verifier fails, so the screener alone raises alarms"

_BURST, _SECONDS_A_LOOK = 10, 3
_REST_SECONDS = 1.5

log = logging.getLogger(__name__)

_newest_requests = WeakKeyDictionary[Executor, Future[tuple[Logits, float]]]()


class Urgency(IntEnum):
    """Each value is how many looks the camera's budget must hold, so the lowest goes first."""

    CONFIRMATION = 1
    NEW = 4
    ROUTINE = 7


class TokenBucket:
    """A camera's budget of looks. Routine ones cannot empty it, so some are left for a fire."""

    def __init__(self) -> None:
        self._looks, self._filled_at = float(_BURST), 0.0

    def allows(self, urgency: Urgency, now: float) -> bool:
        earned = max(0, now - self._filled_at) / _SECONDS_A_LOOK
        self._looks, self._filled_at = min(_BURST, self._looks + earned), now
        return self._looks >= urgency

    def spend(self) -> None:
        self._looks = max(0, self._looks - 1)


class VerifierClient(Generic[Subject]):
    """One camera's requests. It has one at a time, so a shared queue serves cameras in turn.

    Without a ``pool``, a request is answered before ``ask`` returns.
    """

    def __init__(self, pool: Executor | None, clock: Callable[[], float] = time.monotonic) -> None:
        self._pool, self._clock = pool, clock
        self._request: tuple[Subject, Future[tuple[Logits, float]], float] | None = None
        self.fault: str | None = None

    @property
    def is_waiting(self) -> bool:
        return self._request is not None

    @property
    def is_rested(self) -> bool:
        """Whether no camera has needed the verifier of late. What is not urgent waits for that."""
        if not self._pool or not (newest := _newest_requests.get(self._pool)):
            return True
        if not newest.done() or newest.cancelled():
            return False
        return bool(newest.exception()) or self._clock() - newest.result()[1] >= _REST_SECONDS

    def ask(self, verify: Callable[[Pixels], Logits], picture: Pixels, subject: Subject) -> None:
        def work() -> tuple[Logits, float]:
            return verify(picture), self._clock()

        future: Future[tuple[Logits, float]] = Future()
        try:
            if self._pool:
                future = _newest_requests[self._pool] = self._pool.submit(work)
            else:
                future.set_result((verify(picture), self._clock()))
        except Exception as error:  # noqa: BLE001
            future.set_exception(error)
        self._request = subject, future, self._clock()

    def answer(self) -> tuple[Subject, Logits] | None:
        """The verdict, once. A fault lasts until one comes in time."""
        if not self._request:
            return None
        subject, future, asked_at = self._request
        if not future.done():
            if self._clock() - asked_at > MAX_WAIT_SECONDS:
                self.fault = self.fault or BEHIND
            return None
        self._request = None
        try:
            logits, answered_at = future.result()
        except Exception as error:  # noqa: BLE001
            # Whatever is wrong with the second stage, the first must go on.
            if self.fault != FAILED:
                log.warning("The verifier failed: %r.", error)
            self.fault = FAILED
            return None
        if answered_at - asked_at <= MAX_WAIT_SECONDS:
            self.fault = None
        return subject, logits
