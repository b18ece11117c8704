"""The one place to which every component of a watch reports whether it works."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol


class Part(Protocol):
    """Anything that can fail, such as a thread, a disk or an output."""

    @property
    def error(self) -> str | None:
        """Why it fails at present, or None. Any thread may ask, so it must not wait."""


class HealthRegistry:
    """The parts of a watch, each under the name of the component that it belongs to.

    Faults, /health, the metrics, the console and the node's report are all read from here. The
    parts are asked each time, since one that hangs could not report that by itself.
    """

    def __init__(self) -> None:
        self._parts: list[tuple[str, Part]] = []
        self._lock = threading.Lock()

    def add(self, component: str, *parts: Part) -> None:
        with self._lock:
            self._parts += [(component, part) for part in parts]

    def remove(self, *parts: Part) -> None:
        with self._lock:
            self._parts = [(name, part) for name, part in self._parts if part not in parts]

    @contextmanager
    def reporting(self, component: str, *parts: Part) -> Iterator[None]:
        """Adds these parts for as long as the block lasts."""
        self.add(component, *parts)
        try:
            yield
        finally:
            self.remove(*parts)

    def components(self) -> dict[str, str | None]:
        """For each component the error of its first part that fails, or None if all work."""
        with self._lock:
            parts = list(self._parts)
        errors: dict[str, str | None] = {}
        for component, part in parts:
            if not errors.get(component):
                errors[component] = part.error or None
        return errors

    def faults(self) -> dict[str, str]:
        """The errors of the components that fail."""
        return {name: error for name, error in self.components().items() if error}


class Probe:
    """A part whose error is worked out by a function."""

    def __init__(self, find_error: Callable[[], str | None]) -> None:
        self._find_error = find_error

    @property
    def error(self) -> str | None:
        return self._find_error()


class ErrorReport:
    """A part whose error is reported to it, and stands until it is cleared."""

    def __init__(self) -> None:
        self._reason: str | None = None
        self._ends_at = -math.inf

    @property
    def error(self) -> str | None:
        return self._reason if time.monotonic() < self._ends_at else None

    def report(self, reason: str) -> None:
        self._reason = reason
        self._ends_at = math.inf

    def clear(self, after_seconds: float = 0) -> None:
        """A delay lets a fault be announced although it was over at once."""
        self._ends_at = min(self._ends_at, time.monotonic() + after_seconds)
