"""Delivers events to one output, in order, keeping each on disk until it has arrived."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

from fedfire.errors import FedfireError
from fedfire.storage import read_record, sync_folder, write_record
from fedfire.watch.events import Event

MOST_WAITING = 50_000
_RETRY_SECONDS, _SLOWEST_RETRY_SECONDS, _FAREWELL_SECONDS = 0.25, 5, 3

log = logging.getLogger(__name__)


class UndeliveredError(Exception):
    """The output is out of reach. The message holds no secret."""


class DeclinedError(UndeliveredError):
    """The output will not take this event, but may take the next."""


class Output(ABC):
    @abstractmethod
    def deliver(self, event: Event) -> None: ...

    def tend(self) -> None:  # noqa: B027
        """Called whenever nothing waits."""

    def close(self) -> None:  # noqa: B027
        """Called last."""


class LogFile(Output):
    def __init__(self, path: Path) -> None:
        self._path = path

    def deliver(self, event: Event) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("a") as file:
                file.write(event.line() + "\n")
        except OSError as error:
            raise UndeliveredError(error.strerror) from None


class Outbox:
    """With a full disk it goes on from memory."""

    def __init__(self, name: str, output: Output, folder: Path) -> None:
        self.name, self._output, self._folder = name, output, folder / name
        self._waiting: OrderedDict[Path, Event] = OrderedDict()
        self._number = 0
        for path in sorted(self._folder.glob("[0-9]*.json")):
            self._number = int(path.stem)
            try:
                self._waiting[path] = read_record(path, Event)
            except FedfireError as error:
                log.warning("%s", error)
        self._lock, self._wake = threading.Lock(), threading.Event()
        self._is_closed, self._trouble = False, ""
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def __len__(self) -> int:
        return len(self._waiting)

    def post(self, event: Event) -> None:
        with self._lock:
            self._number += 1
            path = self._folder / f"{self._number:012}.json"
            try:
                write_record(path, event)
                sync_folder(self._folder)
            except OSError as error:
                log.warning("An event for %s is only in memory: %s.", self.name, error.strerror)
            self._waiting[path] = event
        if len(self._waiting) > MOST_WAITING:
            log.warning("Too many events wait for %s; dropping the oldest.", self.name)
            self._forget(self._pending()[0][0])
        self._wake.set()

    def close(self) -> None:
        deadline = time.monotonic() + _FAREWELL_SECONDS
        while self._waiting and time.monotonic() < deadline:
            time.sleep(0.05)
        self._is_closed = True
        self._wake.set()
        self._thread.join(1)
        self._output.close()
        if self._waiting:
            log.warning("Events kept for %s until the next start: %d.", self.name, len(self))

    def _run(self) -> None:
        pause = _RETRY_SECONDS
        while not self._is_closed:
            self._wake.clear()
            trouble = self._deliver_all()
            if trouble and trouble != self._trouble:
                log.warning("Cannot deliver to %s (%s); will keep trying.", self.name, trouble)
            self._trouble = trouble
            pause = min(2 * pause, _SLOWEST_RETRY_SECONDS) if trouble else _RETRY_SECONDS
            self._wake.wait(pause)

    def _deliver_all(self) -> str:
        """Why something still waits."""
        trouble = ""
        for path, event in self._pending():
            try:
                self._output.deliver(event)
                self._forget(path)
            except DeclinedError as error:
                trouble = str(error)
            except UndeliveredError as error:
                return str(error)
        self._output.tend()
        return trouble

    def _pending(self) -> list[tuple[Path, Event]]:
        with self._lock:
            return list(self._waiting.items())

    def _forget(self, path: Path) -> None:
        with self._lock, suppress(OSError):
            self._waiting.pop(path, None)
            path.unlink()


def snapshot_of(event: Event) -> bytes | None:
    """None if it has none, or that has been deleted since."""
    with suppress(OSError):
        return Path(event.snapshot).read_bytes() if event.snapshot else None
    return None
