"""Times this machine on a made-up busy room, so that its capacity is known before any is busy."""

import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, NamedTuple

import av
import numpy as np

from fedfire.core.arrays import Pixels
from fedfire.model.motion.window import FRAME_SECONDS, WindowBuffer
from fedfire.watch.alarms.events import SiteState
from fedfire.watch.cameras.mask import Mask
from fedfire.watch.cameras.pipeline import CameraPipeline
from fedfire.watch.models.registry import ActiveModel
from fedfire.watch.scoring.frame_scorer import FrameScorer
from fedfire.watch.scoring.verification import VerifierPool, VerifierQueue
from fedfire.watch.settings import Camera
from fedfire.watch.sources.frames import Frame

_BLOCKS = (18, 32)
_BLOCK_SIDE = 40  # So the room is 720p.
_FIGURE_SIZE = (400, 200)
_FIGURE_STEP = 20
_PICTURES = 40
_PICTURES_A_FRAME = 5
_FIRST_TIMED = 15  # By then the window is full, and the networks have their memory.


class Timing(NamedTuple):
    """The processor's seconds for scoring a busy room's frame, and for one look of the verifier."""

    frame_seconds: float
    look_seconds: float


class _NoThreads(Executor):
    """An executor that runs nothing, so that the frames are timed without their looks."""

    def submit(self, *_: Any, **__: Any) -> Future[Any]:
        return Future()


def time_machine(model: ActiveModel) -> Timing:
    """It takes one look and a few frames. Other programs hardly change processor time."""
    camera = Camera(source="rtsp://timing")
    scorer = FrameScorer(Mask([]), VerifierQueue(VerifierPool(_NoThreads())))
    pipeline = CameraPipeline("", camera, scorer, SiteState(), 0)
    frames = []
    for number, frame in _frames():
        seconds = _seconds_of(partial(pipeline.observe, frame, model, number * FRAME_SECONDS))
        if number >= _FIRST_TIMED:
            frames.append(seconds)

    look_seconds = 0.0
    if model.detector.has_verifier:
        look_seconds = _seconds_of(partial(model.detector.verify, _room()))
    return Timing(statistics.fmean(frames), look_seconds)


def _seconds_of(work: Callable[[], object]) -> float:
    began = time.thread_time()
    work()
    return time.thread_time() - began


def _room() -> Pixels:
    blocks = np.random.default_rng(0).integers(60, 180, (*_BLOCKS, 1), np.uint8)
    return blocks.repeat(3, 2).repeat(_BLOCK_SIDE, 1).repeat(_BLOCK_SIDE, 0)


def _frames() -> Iterator[tuple[int, Frame]]:
    """A figure crosses the room."""
    room = _room()
    height, width = _FIGURE_SIZE
    recent = WindowBuffer()
    for number in range(_PICTURES):
        pixels = room.copy()
        left = number * _FIGURE_STEP
        pixels[-height:, left : left + width] = room[:height, :width]
        picture = av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(format="yuv420p")
        recent.add(picture, number * FRAME_SECONDS)
        if number % _PICTURES_A_FRAME == 0:
            yield number, Frame(picture, number * FRAME_SECONDS, window=recent.window)
