"""Reads a source on a thread of its own, so that none can hold up the scoring or another."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fedfire.core.errors import FedfireError
from fedfire.data.media.decoding import BacklogError, RefusedError, TimedPictures
from fedfire.watch.alarms.events import Fault
from fedfire.watch.settings import Camera
from fedfire.watch.sources.frames import Frame, video_frames
from fedfire.watch.sources.http_camera import HttpCamera
from fedfire.watch.sources.recordings import recorded_frames
from fedfire.watch.sources.streams import stream_pictures
from fedfire.watch.sources.uploads import UploadFolder

_RETRY_SECONDS = 1
# Cameras lock an account after a few refusals. One that worked just now may only be busy.
_REFUSED_RETRY_SECONDS, _FIRST_REFUSED_RETRY_SECONDS = 60, 5
_BACKLOG_SECONDS = 60


class Arrival(NamedTuple):
    """``since`` is when the oldest frame came that this one has replaced."""

    frame: Frame
    since: float


class StreamReader:
    """Keeps a stream's newest frame. Files can wait, so it hands over each of theirs.

    ``error`` is what to report if no frame comes.
    """

    def __init__(self, camera: Camera, on_change: Callable[[], None]) -> None:
        self._camera, self._on_change = camera, on_change
        self.error = Fault("dead", "no picture: it sends nothing")
        self.has_ended = self.has_failed = self._has_given = False
        self.retry_seconds = 0.0
        self._arrival: Arrival | None = None
        self._taken, self._closed = threading.Condition(), threading.Event()
        self._hang_up, self._backlogs_at = False, (-math.inf, -math.inf)
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()

    @property
    def waiting_since(self) -> float | None:
        """None if there is no frame to take."""
        arrival = self._arrival
        return arrival.since if arrival else None

    @property
    def is_behind(self) -> bool:
        """Whether it has had to drop a backlog twice of late."""
        return time.monotonic() < self._backlogs_at[0] + _BACKLOG_SECONDS

    def take(self) -> Arrival | None:
        with self._taken:
            arrival, self._arrival = self._arrival, None
            self._taken.notify()
        return arrival

    def reconnect(self) -> None:
        self._hang_up = not self._camera.follow

    def close(self) -> None:
        self._closed.set()
        self.take()

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _read(self) -> None:
        with ExitStack() as stack:
            connect = self._source(stack)
            while not self._closed.wait(self.retry_seconds) and not self.has_ended:
                self.retry_seconds = self._read_once(connect)
                self.has_ended = not self._camera.is_live
                self._on_change()

    def _read_once(self, connect: Callable[[], Iterator[Frame]]) -> float:
        """Gives the seconds until the next connection."""
        quick = min(_RETRY_SECONDS, 0.5 / self._camera.rate)  # For snapshots and uploads.
        pause, self._hang_up = quick if self._camera.follow else _RETRY_SECONDS, False
        try:
            for frame in connect():
                self.error = Fault("dead", "no picture: it has stopped sending")
                self.has_failed, pause = False, quick
                self._hand_over(frame)
                if self._closed.is_set() or self._hang_up:
                    break
            return pause
        except RefusedError as error:
            has_worked = self._has_given and not self.has_failed
            pause = _FIRST_REFUSED_RETRY_SECONDS if has_worked else _REFUSED_RETRY_SECONDS
            reason = str(error)
        except BacklogError as error:
            self._backlogs_at, reason = (self._backlogs_at[1], time.monotonic()), str(error)
        except FedfireError as error:
            reason = str(error)
        except Exception as error:  # noqa: BLE001
            # Whatever a camera sends, try again. Only the type: the text may hold the address.
            reason = f"it cannot be read ({type(error).__name__})"
        self.error, self.has_failed = Fault("dead", f"no picture: {reason}"), True
        return pause

    def _hand_over(self, frame: Frame) -> None:
        with self._taken:
            if frame.file:
                self._taken.wait_for(lambda: not self._arrival or self._closed.is_set())
            replaced, self._has_given = self._arrival, True
            self._arrival = Arrival(frame, replaced.since if replaced else time.monotonic())
        if not replaced:
            self._on_change()

    def _note_damage(self) -> None:
        self.error = Fault("corrupt", "corrupt: what it sends cannot be decoded")

    def _source(self, stack: ExitStack) -> Callable[[], Iterator[Frame]]:
        camera, path = self._camera, self._camera.path or Path()
        if not camera.is_live:
            return partial(recorded_frames, path, camera)
        if camera.follow:
            return UploadFolder(path, camera, self._note_damage).new_frames
        pictures: Callable[[], TimedPictures] = partial(stream_pictures, camera, self._note_damage)
        if camera.source.get_secret_value().startswith("http"):
            pictures = stack.enter_context(closing(HttpCamera(camera, self._note_damage))).pictures
        return lambda: video_frames(pictures(), None, with_thumbnails=camera.close_up)
