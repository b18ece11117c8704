"""Writes to a disk that may be full, read-only or hung, without holding anyone up for long."""

import threading
import time
from collections.abc import Callable, Hashable

from fedfire.core.errors import FedfireError
from fedfire.watch.health.worker import Worker

_RETRY_SECONDS = 2
_IDLE_SECONDS = 60
_STUCK_SECONDS = 10
_MAX_FAILURES = 16  # In one round.


class DiskWriter:
    """A thread that runs a disk's jobs in order, and retries those that fail.

    A job replaces a waiting one with the same key.
    """

    def __init__(self, name: str) -> None:
        self._jobs: dict[Hashable, Callable[[], object]] = {}
        self._changed = threading.Condition()
        self._failure: str | None = None
        self._is_slow = False
        self._worker = Worker(name, self._run_jobs, _STUCK_SECONDS)
        self._worker.start()

    @property
    def error(self) -> str | None:
        return self._worker.error or self._failure

    def submit(self, key: Hashable, job: Callable[[], object]) -> None:
        with self._changed:
            self._jobs.pop(key, None)
            self._jobs[key] = job
        if not self._failure:
            self._worker.wake()

    def flush(self, seconds: float) -> bool:
        """Whether all is written within that time. It does not wait for a disk known to be bad."""
        with self._changed:
            self._changed.wait_for(
                lambda: not self._jobs or self._failure or self._is_slow, seconds
            )
            self._is_slow = bool(self._jobs)
            return not self._jobs

    def catch_up(self) -> None:
        """Waits for the jobs so far, and raises if one of them is still to be written."""
        with self._changed:
            jobs = self._jobs.copy()
            deadline = time.monotonic() + _STUCK_SECONDS
            while any(self._jobs.get(key) is job for key, job in jobs.items()):
                if time.monotonic() > deadline:
                    raise FedfireError(self.error or "a disk is too slow")
                self._changed.wait(1)

    def close(self) -> None:
        self._is_slow = False
        self.flush(3)
        self._worker.stop(0.5)

    def _run_jobs(self) -> float:
        with self._changed:
            jobs = self._jobs.copy()
        failures: list[str] = []
        for key, job in jobs.items():
            if len(failures) < _MAX_FAILURES and self._jobs.get(key) is job:
                failure = self._run(key, job)
                if failure:
                    failures.append(failure)

        with self._changed:
            self._failure = failures[0] if failures else None
            if not self._jobs:
                self._is_slow = False
            self._changed.notify_all()
            if failures:
                return _RETRY_SECONDS
            return 0 if self._jobs else _IDLE_SECONDS

    def _run(self, key: Hashable, job: Callable[[], object]) -> str | None:
        """Why it failed. It then waits behind the others."""
        failure = None
        try:
            job()
        except OSError as error:
            failure = f"{error.filename} cannot be written ({error.strerror})"
        with self._changed:
            if self._jobs.get(key) is job:
                del self._jobs[key]
                if failure:
                    self._jobs[key] = job
        return failure
