"""Ten seconds of each room as a 720p camera would send it: busy, still, or with a flame."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import repeat
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from benchmarks.starter_clips import COMPOSITE_ONSET, flame_in
from fedfire.core.arrays import Pixels

RATE = 15
WIDTH = 1280
HEIGHT = 720
FRAMES = 10 * RATE
IGNITION_SECONDS = 1.4  # Between two key frames, however far apart they are.
NOISE_LEVELS = 3  # The deviation of each pixel's brightness.

# In each, something moves all the time.
ROOMS = (
    "atrium",
    "bedroom-red-mat",
    "hallway",
    "laboratory",
    "office-lobby",
    "red-jacket",
    "robot-lab-1",
    "underground-platform",
)


class Footage:
    """Videos that are made from the ``clips`` once, and then kept in a ``folder``.

    They are H.264 at 2 Mbit/s, with a sensor's noise. Their flames are a fifth of the height.
    """

    def __init__(self, clips: Path, folder: Path) -> None:
        self._clips = clips
        self._folder = folder

    def busy(self, room: str) -> Path:
        return self._video(f"busy-{room}", lambda: _to_and_fro(self._clip("none", room)))

    def burning(self, room: str) -> Path:
        return self._video(f"burning-{room}", lambda: _to_and_fro(self._clip("small-20", room)))

    def still(self, room: str, key_seconds: int = 2) -> Path:
        return self._video(f"still-{room}", lambda: repeat(self._empty(room), FRAMES), key_seconds)

    def igniting(self, room: str, key_seconds: int = 2) -> Path:
        """The still room, in which a flame starts at ``IGNITION_SECONDS``."""

        def pictures() -> Iterator[Pixels]:
            clip = self._clip("small-20", room)
            box = np.multiply(flame_in(clip), (WIDTH, HEIGHT) * 2)
            left, top, right, bottom = box.round().astype(int)
            picture = self._empty(room)
            for number, burning in enumerate(_to_and_fro(clip)):
                if number >= IGNITION_SECONDS * RATE:
                    picture[top:bottom, left:right] = burning[top:bottom, left:right]
                yield picture

        return self._video(f"igniting-{room}", pictures, key_seconds)

    def _clip(self, kind: str, room: str) -> Path:
        return self._clips / kind / f"{room}.mp4"

    def _empty(self, room: str) -> Pixels:
        return next(_to_and_fro(self._clip("none", room))).copy()

    def _video(
        self, name: str, pictures: Callable[[], Iterable[Pixels]], key_seconds: int = 2
    ) -> Path:
        path = self._folder / f"{name}-{key_seconds}.mp4"
        if not path.exists():
            unfinished = path.with_name(f"partial-{path.name}")
            _encode(unfinished, pictures(), key_seconds)
            unfinished.rename(path)
        return path


def _to_and_fro(clip: Path) -> Iterator[Pixels]:
    """Five seconds forwards and then backwards, so that it can loop without a jump."""
    count = FRAMES // 2
    end = COMPOSITE_ONSET + count / RATE
    with av.open(clip) as video:
        frames = [frame for frame in video.decode(video=0) if COMPOSITE_ONSET <= frame.time < end]
    frames = [frames[number * len(frames) // count] for number in range(count)]
    for frame in frames + frames[::-1]:
        yield np.asarray(frame.reformat(WIDTH, HEIGHT, "rgb24").to_ndarray(), np.uint8)


@cache
def _noise() -> NDArray[np.int16]:
    """Each frame takes another part of it."""
    noise = np.random.default_rng(0).normal(0, NOISE_LEVELS, (2 * HEIGHT, 2 * WIDTH))
    return noise.round().astype(np.int16)


def _encode(path: Path, pictures: Iterable[Pixels], key_seconds: int) -> None:
    random = np.random.default_rng(0)
    options = {"preset": "veryfast", "b": "2M", "maxrate": "2M", "bufsize": "4M", "bf": "0"}
    options |= {"g": str(key_seconds * RATE), "sc_threshold": "0", "threads": "1"}
    with av.open(path, "w") as video:
        stream = video.add_stream("libx264", RATE, options)
        stream.width = WIDTH
        stream.height = HEIGHT
        for pixels in pictures:
            planes = av.VideoFrame.from_ndarray(pixels, "rgb24").to_ndarray(format="yuv420p")
            top, left = random.integers((HEIGHT, WIDTH))
            noise = _noise()[top : top + HEIGHT, left : left + WIDTH]
            planes[:HEIGHT] = (planes[:HEIGHT] + noise).clip(0, 255)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        video.mux(stream.encode())
