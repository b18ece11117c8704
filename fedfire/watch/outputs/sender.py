"""Carries an outbox's events to its output, and knows whether that works."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from fedfire.watch.health.worker import Worker
from fedfire.watch.outputs.base import DeclinedError, Output, UndeliveredError, UnreachableError
from fedfire.watch.outputs.outbox import Outbox
from fedfire.watch.outputs.schedule import QueuedEvent

GRACE_SECONDS = 10  # A broker's restart is no fault.
_TEND_SECONDS, _SLOWEST_RETRY_SECONDS, _OVERTAKE_SECONDS = 0.25, 4, 1

log = logging.getLogger(__name__)


class Sender:
    def __init__(self, outbox: Outbox, output: Output) -> None:
        self.outbox, self.output = outbox, output
        self._pause, self._failure, self._failing_since = _TEND_SECONDS, "", math.inf
        self._delivering_since = math.inf
        self._declined, self._declined_until = "", -math.inf
        self._workers = [Worker(outbox.name, self._run_pass, math.inf)]
        if output.is_concurrent:
            self._workers.append(Worker(f"{outbox.name} alarms", self._overtake, math.inf))

    @property
    def error(self) -> str | None:
        now = time.monotonic()
        if failure := next(filter(None, (worker.error for worker in self._workers)), None):
            return failure
        if now > self._failing_since + GRACE_SECONDS:
            return self._failure
        if now > self._delivering_since + GRACE_SECONDS:
            return "it takes nothing"
        return self._declined if now < self._declined_until else None

    @property
    def failure(self) -> str | None:
        """Why the last try failed, however briefly."""
        return self._failure or self.error

    @property
    def is_failing(self) -> bool:
        return bool(self._failure)

    def start(self) -> None:
        self.outbox.on_post = self._workers[0].wake
        for worker in self._workers:
            worker.start()

    def stop(self) -> None:
        """An output that hangs is left behind."""
        stopped = [worker.stop(1) for worker in self._workers]
        if all(stopped):
            self.output.close()

    def _run_pass(self) -> float:
        self.outbox.begin_pass()
        failure = ""
        try:
            while not self._workers[0].is_stopping and (entry := self.outbox.take()):
                with self._timed():
                    failure = self._deliver(entry) or failure
            with self._timed():
                self.output.tend()
        except UndeliveredError as error:
            failure = str(error)
        if failure and failure != self._failure:
            log.warning("Cannot deliver to %s (%s); will keep trying.", self.outbox.name, failure)
        self._failure = failure
        self._failing_since = min(self._failing_since, time.monotonic()) if failure else math.inf
        self._pause = min(2 * self._pause, _SLOWEST_RETRY_SECONDS) if failure else _TEND_SECONDS
        return self._pause

    def _overtake(self) -> float:
        is_held_up = time.monotonic() > self._delivering_since + _OVERTAKE_SECONDS
        if is_held_up and (entry := self.outbox.take(only_alarm=True)):
            try:
                return _TEND_SECONDS if self._deliver(entry) else 0
            except UnreachableError:
                pass
        return _TEND_SECONDS

    def _deliver(self, entry: QueuedEvent) -> str:
        """Why it still waits. Raises if no event would arrive."""
        try:
            self.output.deliver(entry.event)
        except DeclinedError as error:
            self._declined = f"it declined an event ({entry.event.event}, {error})"
            self._declined_until = math.inf
            self.outbox.set_aside(entry, f"it was declined with {error}")
        except BaseException as error:
            self.outbox.failed(entry)
            if isinstance(error, UnreachableError) or not isinstance(error, Exception):
                raise
            return str(error) if isinstance(error, UndeliveredError) else type(error).__name__
        else:
            # Long enough for the decline to be reported, however soon the next event is taken.
            self._declined_until = min(self._declined_until, time.monotonic() + 2)
            self.outbox.delivered(entry)
        return ""

    @contextmanager
    def _timed(self) -> Iterator[None]:
        self._delivering_since = time.monotonic()
        try:
            yield
        finally:
            self._delivering_since = math.inf
