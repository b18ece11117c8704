"""Which camera a scoring thread turns to next."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

_HEAD_START_SECONDS = 2  # So that the other cameras are served later, but still served.


class Rank(IntEnum):
    """How a camera's turn ranks among those that are due."""

    SUSPECT = 0
    CALM = 1
    RECORDING = 2


class Turns:
    """A timetable that any number of threads serve. No camera is with two of them at once.

    Whatever has waited longest goes first. A suspect camera has a head start, and a recording gets
    only the time that live cameras leave.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._ranks: dict[str, Rank] = {}
        self._due_at: dict[str, float] = {}  # Of those that no thread has.
        self._taken_at: dict[str, float] = {}
        self._woken: set[str] = set()
        self._is_paused = False
        self._is_closed = False

    @property
    def longest_turn_seconds(self) -> float:
        """Of the turns that are going on."""
        with self._changed:
            now = time.monotonic()
            return now - min(self._taken_at.values(), default=now)

    def add(self, camera: str, rank: Rank) -> None:
        with self._changed:
            self._ranks[camera] = rank
            self._due_at[camera] = time.monotonic()
            self._changed.notify()

    def remove(self, camera: str) -> None:
        """Only during a pause."""
        with self._changed:
            del self._ranks[camera], self._due_at[camera]

    def wake(self, camera: str) -> None:
        """Brings its turn forward to now. If one is going on, another follows it."""
        with self._changed:
            now = time.monotonic()
            if camera in self._taken_at:
                self._woken.add(camera)
            elif now < self._due_at.get(camera, -math.inf):
                self._due_at[camera] = now
                self._changed.notify()

    def take(self) -> str | None:
        """Waits for the next turn. None once it is closed."""
        with self._changed:
            while not self._is_closed:
                now = time.monotonic()
                timetable = {} if self._is_paused else self._due_at
                due = [camera for camera, at in timetable.items() if at <= now]
                if due:
                    camera = min(due, key=self._order)
                    del self._due_at[camera]
                    self._taken_at[camera] = now
                    if len(due) > 1:
                        self._changed.notify()
                    return camera
                self._changed.wait(min(timetable.values(), default=now + 1) - now)
            return None

    def give_back(self, camera: str, due_at: float, rank: Rank) -> None:
        with self._changed:
            now = time.monotonic()
            del self._taken_at[camera]
            self._ranks[camera] = rank
            self._due_at[camera] = now if camera in self._woken else max(due_at, now)
            self._woken.discard(camera)
            if self._is_paused:
                self._changed.notify_all()

    @contextmanager
    def pause(self) -> Iterator[None]:
        """A block during which no turn goes on."""
        with self._changed:
            self._is_paused = True
            self._changed.wait_for(lambda: not self._taken_at)
        try:
            yield
        finally:
            with self._changed:
                self._is_paused = False
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _order(self, camera: str) -> tuple[bool, float]:
        rank = self._ranks[camera]
        head_start = _HEAD_START_SECONDS if rank is Rank.SUSPECT else 0
        return rank is Rank.RECORDING, self._due_at[camera] - head_start
