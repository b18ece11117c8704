"""Writes to a disk that may be full, read-only or hung, without holding anyone up for long."""

import threading
import time
from collections.abc import Callable, Hashable

from fedfire.core.errors import FedfireError
from fedfire.watch.health.worker import Worker

_RETRY_SECONDS, _IDLE_SECONDS, _STUCK_SECONDS = 2, 60, 10
_MAX_FAILURES = 16  # In one round.


class DiskWriter:
    """Runs jobs in order, and retries those that fail. A job replaces a waiting one of its key."""

    def __init__(self, name: str) -> None:
        self._jobs: dict[Hashable, Callable[[], object]] = {}
        self._changed, self._failure = threading.Condition(), ""
        self._is_slow = False
        self._worker = Worker(name, self._run_jobs, _STUCK_SECONDS)
        self._worker.start()

    @property
    def error(self) -> str | None:
        return self._worker.error or self._failure or None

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
            jobs, deadline = self._jobs.copy(), time.monotonic() + _STUCK_SECONDS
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
            jobs, failures = list(self._jobs.items()), list[str]()
        for key, job in jobs:
            if len(failures) < _MAX_FAILURES and self._jobs.get(key) is job:
                failures += filter(None, [self._run(key, job)])
        with self._changed:
            self._failure = failures[0] if failures else ""
            self._is_slow &= bool(self._jobs)
            self._changed.notify_all()
            return _RETRY_SECONDS if failures else 0 if self._jobs else _IDLE_SECONDS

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
                self._jobs |= {key: job} if failure else {}
        return failure
