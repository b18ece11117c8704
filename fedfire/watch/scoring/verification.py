"""The verifier that all cameras share, and what happens if it does not answer."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import NamedTuple

from fedfire.model.detector.detector import Logits

MAX_WAIT_SECONDS = 5
BEHIND = f"the verifier is over {MAX_WAIT_SECONDS} s behind, so the screener alone raises alarms"
FAILED = "the verifier fails, so the screener alone raises alarms"

_REST_SECONDS = 1.5

log = logging.getLogger(__name__)


class _Answer(NamedTuple):
    """The verifier's verdict, and when it was given."""

    verdict: Logits
    at: float


class VerifierQueue:
    """The queue in which live cameras wait for the verifier. It calls ``on_answer`` after each."""

    def __init__(
        self,
        thread: Executor,
        on_answer: Callable[[], None] = lambda: None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.clock = clock
        self._thread = thread
        self._on_answer = on_answer
        self._newest: Future[_Answer] | None = None

    @property
    def is_rested(self) -> bool:
        """Whether no camera has needed the verifier of late."""
        newest = self._newest
        if newest is None:
            return True
        if not newest.done() or newest.cancelled():
            return False
        if newest.exception():
            return True
        return self.clock() - newest.result().at >= _REST_SECONDS

    def submit(self, work: Callable[[], _Answer]) -> Future[_Answer]:
        self._newest = self._thread.submit(work)
        self._newest.add_done_callback(lambda _: self._on_answer())
        return self._newest


class VerifierClient:
    """One camera's requests to the verifier. It has one at a time, so cameras are served in turn.

    Without a ``queue``, a request is answered before ``ask`` returns.
    """

    def __init__(self, queue: VerifierQueue | None, *, is_live: bool = True) -> None:
        self.error: str | None = None
        self._queue = queue
        self._is_live = is_live
        self._clock = queue.clock if queue else time.monotonic
        self._request: Future[_Answer] | None = None
        self._asked_at = 0.0

    @property
    def is_waiting(self) -> bool:
        return self._request is not None

    @property
    def is_rested(self) -> bool:
        """Whether a routine look may be taken. A video would be over before a rest was."""
        if not self._queue or not self._is_live:
            return True
        return self._queue.is_rested

    def ask(self, verify: Callable[[], Logits]) -> None:
        def work() -> _Answer:
            return _Answer(verify(), self._clock())

        request: Future[_Answer] = Future()
        try:
            if self._queue:
                request = self._queue.submit(work)
            else:
                request.set_result(work())
        except Exception as error:  # noqa: BLE001
            request.set_exception(error)
        self._request = request
        self._asked_at = self._clock()

    def answer(self) -> Logits | None:
        """The verdict, once. An error lasts until one comes in time."""
        request = self._request
        if request is None:
            return None
        if not request.done():
            if not self.error and self._clock() - self._asked_at > MAX_WAIT_SECONDS:
                self.error = BEHIND
            return None

        self._request = None
        try:
            answer = request.result()
        except Exception as error:  # noqa: BLE001
            # Whatever is wrong with the second stage, the first must go on.
            if self.error != FAILED:
                log.warning("The verifier failed: %r.", error)
            self.error = FAILED
            return None
        if answer.at - self._asked_at <= MAX_WAIT_SECONDS:
            self.error = None
        return answer.verdict
