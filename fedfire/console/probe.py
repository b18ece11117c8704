"""Tries a camera's source without watching it."""

import threading
import time
from contextlib import closing

from av.video.reformatter import VideoReformatter

from fedfire.core.arrays import Pixels
from fedfire.core.errors import FedfireError
from fedfire.watch.settings import Camera
from fedfire.watch.sources.reader import StreamReader

_LONGEST_WAIT_SECONDS = 15
_one_at_a_time = threading.Lock()


def first_picture(camera: Camera) -> Pixels:
    if not _one_at_a_time.acquire(blocking=False):
        raise FedfireError("Another camera is being tried; wait for that.")
    changed, deadline = threading.Event(), time.monotonic() + _LONGEST_WAIT_SECONDS
    try:
        with closing(StreamReader(camera, changed.set)) as reader:
            while changed.wait(deadline - time.monotonic()):
                changed.clear()
                if arrival := reader.take():
                    return arrival.frame.pixels(VideoReformatter())
                if reader.has_failed:
                    break
            raise FedfireError(f"It gives {reader.error.reason}.")
    finally:
        _one_at_a_time.release()
