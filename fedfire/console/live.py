"""Each camera's recent pictures and scores, in memory. Viewers and clips share them."""

import math
import threading
from collections import deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

from PIL import Image

from fedfire.console.history.records import Sample
from fedfire.core.arrays import Pixels
from fedfire.data.dataset.examples import Corners
from fedfire.watch.health.worker import Worker
from fedfire.watch.observer import SeenFrame
from fedfire.watch.pictures.erasure.selection import ErasureScope
from fedfire.watch.pictures.snapshots import snapshot_jpeg

_PREVIEW_SIDE, _PREVIEW_GAP_SECONDS, _PREVIEW_SECONDS = 640, 0.18, 40
_STILL_GAP_SECONDS, _RECENT_SECONDS = 10, 900
_MAX_SAMPLES = 4000


def scaled_jpeg(pixels: Pixels, longest_side: int) -> bytes:
    """By a whole factor, which is several times quicker than any other."""
    image = Image.fromarray(pixels)
    return snapshot_jpeg(image.reduce(max(1, round(max(image.size) / longest_side))))


@dataclass(frozen=True)
class Picture:
    time: float
    jpeg: bytes
    box: Corners | None = None


@dataclass(frozen=True)
class LatestFrame:
    seen: SeenFrame
    preview: bytes

    @cached_property
    def jpeg(self) -> bytes:
        """At full size. Encoded once, and only if someone asks."""
        return snapshot_jpeg(Image.fromarray(self.seen.pixels))


class CameraBuffer:
    """``previews`` are small and frequent, and ``stills`` whole and rare. Read them by a copy."""

    def __init__(self) -> None:
        self.latest: LatestFrame | None = None
        self.samples: deque[Sample] = deque(maxlen=_MAX_SAMPLES)
        self.previews: deque[Picture] = deque()
        self.stills: deque[Picture] = deque()

    def add(self, seen: SeenFrame) -> None:
        self.samples.append((round(seen.time, 2), _rounded(seen.fire), _rounded(seen.smoke)))
        if self.latest and 0 <= seen.time - self.latest.seen.time < _PREVIEW_GAP_SECONDS:
            return
        self.latest = latest = LatestFrame(seen, scaled_jpeg(seen.pixels, _PREVIEW_SIDE))
        _append(self.previews, Picture(seen.time, latest.preview, seen.box), _PREVIEW_SECONDS)
        if not self.stills or not 0 <= seen.time - self.stills[-1].time < _STILL_GAP_SECONDS:
            _append(self.stills, Picture(seen.time, latest.jpeg), _RECENT_SECONDS)

    def forget(self, is_erased: Callable[[float], bool]) -> None:
        if self.latest and is_erased(self.latest.seen.time):
            self.latest = None
        self.previews = deque(own for own in self.previews if not is_erased(own.time))
        self.stills = deque(own for own in self.stills if not is_erased(own.time))

    def samples_since(self, seconds: float) -> list[Sample]:
        return [sample for sample in self.samples.copy() if sample[0] > seconds]

    def still_at(self, seconds: float) -> Picture | None:
        """The nearest whole picture, if one is near."""
        stills = [*self.stills.copy()]
        if latest := self.latest:
            stills.append(Picture(latest.seen.time, latest.jpeg))
        nearest = min(stills, key=lambda still: abs(still.time - seconds), default=None)
        return nearest if nearest and abs(nearest.time - seconds) <= _STILL_GAP_SECONDS else None


class LiveView:
    """The scoring loop only leaves its frames here. If this falls behind, frames are skipped."""

    def __init__(self, watched: Callable[[], Collection[str]]) -> None:
        self._watched, self._lock = watched, threading.Lock()
        self._waiting: dict[str, SeenFrame] = {}
        self.buffers: Mapping[str, CameraBuffer] = {}
        self.worker = Worker("live view", self._encode)

    def offer(self, seen: SeenFrame) -> None:
        self._waiting[seen.camera] = seen
        self.worker.wake()

    def of(self, camera: str) -> CameraBuffer:
        return self.buffers.get(camera) or CameraBuffer()

    def forget(self, selection: ErasureScope) -> None:
        """Or a later clip or report would save these pictures again."""
        self._encode()
        with self._lock:
            for name, buffer in self.buffers.items():
                buffer.forget(partial(selection.covers, name))

    def _encode(self) -> float:
        with self._lock:
            self.buffers = {name: self.of(name) for name in self._watched()}
            for name in [*self._waiting]:
                self.of(name).add(self._waiting.pop(name))
        return 0 if self._waiting else 1


def thinned(samples: list[Sample], most: int) -> list[Sample]:
    """Of each run of samples, the one with the highest score, so that no peak is lost."""
    step = max(1, math.ceil(len(samples) / most))
    runs = (samples[start : start + step] for start in range(0, len(samples), step))
    return [max(run, key=lambda sample: max(sample[1] or 0, sample[2] or 0)) for run in runs]


def _append(pictures: deque[Picture], picture: Picture, seconds: float) -> None:
    pictures.append(picture)
    while not 0 <= picture.time - pictures[0].time <= seconds:
        pictures.popleft()


def _rounded(score: float) -> float | None:
    return None if math.isnan(score) else round(score, 6)
