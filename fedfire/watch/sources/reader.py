"""Reads a source on a thread of its own, so that none can hold up the scoring or another."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fedfire.core.errors import FedfireError
from fedfire.data.media.video import BacklogError, RefusedError, TimedPictures
from fedfire.watch.alarms.events import Fault
from fedfire.watch.settings import Camera
from fedfire.watch.sources.frames import Frame, video_frames
from fedfire.watch.sources.http_camera import HttpCamera
from fedfire.watch.sources.recordings import recorded_frames
from fedfire.watch.sources.streams import stream_pictures
from fedfire.watch.sources.uploads import UploadFolder

_RETRY_SECONDS = 1
# Cameras lock an account after a few refusals. One that worked just now may only be busy.
_REFUSED_RETRY_SECONDS = 60
_FIRST_REFUSED_RETRY_SECONDS = 5
_BACKLOG_SECONDS = 60


class Arrival(NamedTuple):
    """A frame that waits to be scored, ``since`` the oldest one came that it has replaced."""

    frame: Frame
    since: float


class StreamReader:
    """The thread that reads one camera, and connects again whenever that fails.

    It keeps only a stream's newest frame. Files can wait, so it hands over each of theirs.
    ``error`` is what to report if no frame comes.
    """

    def __init__(self, camera: Camera, on_change: Callable[[], None]) -> None:
        self.error = Fault("dead", "no picture: it sends nothing")
        self.has_ended = False
        self.has_failed = False
        self.retry_seconds = 0.0
        self._camera = camera
        self._on_change = on_change
        self._arrival: Arrival | None = None
        self._taken = threading.Condition()
        self._closed = threading.Event()
        self._has_given_frames = False
        self._should_hang_up = False
        self._last_backlogs_at = deque([-math.inf, -math.inf], maxlen=2)
        self._thread = threading.Thread(target=self._read, name="reader", daemon=True)
        self._thread.start()

    @property
    def waiting_since(self) -> float | None:
        """None if there is no frame to take."""
        arrival = self._arrival
        return arrival.since if arrival else None

    @property
    def is_behind(self) -> bool:
        """Whether it has had to drop a backlog twice of late."""
        return time.monotonic() < self._last_backlogs_at[0] + _BACKLOG_SECONDS

    def take(self) -> Arrival | None:
        with self._taken:
            arrival = self._arrival
            self._arrival = None
            self._taken.notify()
        return arrival

    def reconnect(self) -> None:
        self._should_hang_up = not self._camera.follow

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
        quick_pause = min(_RETRY_SECONDS, 0.5 / self._camera.rate)  # For snapshots and uploads.
        pause = quick_pause if self._camera.follow else _RETRY_SECONDS
        self._should_hang_up = False
        try:
            for frame in connect():
                self.error = Fault("dead", "no picture: it has stopped sending")
                self.has_failed = False
                pause = quick_pause
                self._hand_over(frame)
                if self._closed.is_set() or self._should_hang_up:
                    break
            return pause
        except RefusedError as error:
            has_just_worked = self._has_given_frames and not self.has_failed
            pause = _FIRST_REFUSED_RETRY_SECONDS if has_just_worked else _REFUSED_RETRY_SECONDS
            reason = str(error)
        except BacklogError as error:
            self._last_backlogs_at.append(time.monotonic())
            reason = str(error)
        except FedfireError as error:
            reason = str(error)
        except Exception as error:  # noqa: BLE001
            # Whatever a camera sends, try again. Only the type: the text may hold the address.
            reason = f"it cannot be read ({type(error).__name__})"
        self.error = Fault("dead", f"no picture: {reason}")
        self.has_failed = True
        return pause

    def _hand_over(self, frame: Frame) -> None:
        with self._taken:
            if frame.file:
                self._taken.wait_for(lambda: not self._arrival or self._closed.is_set())
            replaced = self._arrival
            self._arrival = Arrival(frame, replaced.since if replaced else time.monotonic())
            self._has_given_frames = True
        if not replaced:
            self._on_change()

    def _note_damage(self) -> None:
        self.error = Fault("corrupt", "corrupt: what it sends cannot be decoded")

    def _source(self, stack: ExitStack) -> Callable[[], Iterator[Frame]]:
        """A function that connects to the camera, and gives frames until that stops."""
        camera = self._camera
        path = camera.path or Path()
        if not camera.is_live:
            return partial(recorded_frames, path, camera)
        if camera.follow:
            return UploadFolder(path, camera, self._note_damage).new_frames

        pictures: Callable[[], TimedPictures] = partial(stream_pictures, camera, self._note_damage)
        if camera.source.get_secret_value().startswith("http"):
            http_camera = stack.enter_context(closing(HttpCamera(camera, self._note_damage)))
            pictures = http_camera.pictures
        return lambda: video_frames(pictures(), None, with_motion=camera.close_up)
