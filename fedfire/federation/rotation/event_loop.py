"""The one thread that owns a node's state."""

import heapq
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from itertools import count
from typing import TypeVar

from fedfire.core.errors import FedfireError

Result = TypeVar("Result")


class EventLoop:
    """A queue of timed work, done by the thread that calls ``run``.

    A failure of its own work ends ``run``; one of a ``call`` goes to the caller.
    """

    def __init__(self) -> None:
        self._agenda: list[tuple[float, int, Callable[[], None]]] = []
        self._changed = threading.Condition()
        self._serials = count()  # Work that is due at once is done in the order given.
        self._is_stopped = False

    def run(self) -> None:
        try:
            while True:
                with self._changed:
                    wait = self._agenda[0][0] - time.monotonic() if self._agenda else 1
                    if wait > 0:
                        self._changed.wait(min(wait, 1))
                        continue
                    _, _, work = heapq.heappop(self._agenda)
                work()
        finally:
            self._is_stopped = True

    def later(self, seconds: float, work: Callable[[], None]) -> None:
        with self._changed:
            heapq.heappush(self._agenda, (time.monotonic() + seconds, next(self._serials), work))
            self._changed.notify()

    def call(self, work: Callable[[], Result]) -> Result:
        """From another thread: do it on this one, and wait."""
        result: Future[Result] = Future()

        def attempt() -> None:
            try:
                result.set_result(work())
            except OSError:
                raise  # A node that cannot write down its votes must not go on.
            except Exception as error:  # noqa: BLE001
                result.set_exception(error)

        self.later(0, attempt)
        while not self._is_stopped:
            try:
                return result.result(timeout=0.5)
            except TimeoutError:
                continue
        raise FedfireError("The node is stopping.")

    def watch(self, work: "Future[None]") -> None:
        """Its failure ends ``run``."""

        def check(done: "Future[None]") -> None:
            if not done.cancelled():
                self.later(0, done.result)

        work.add_done_callback(check)

    def beside(self, work: Callable[[], None]) -> None:
        """On a thread of its own."""

        def attempt() -> None:
            try:
                work()
            except Exception as error:  # noqa: BLE001
                self.later(0, partial(_raise, error))

        threading.Thread(target=attempt, daemon=True).start()


def _raise(error: Exception) -> None:
    raise error
