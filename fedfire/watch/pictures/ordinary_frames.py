"""A bounded and varied sample of each camera's ordinary frames, for the site's node to train on."""

import math
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from fedfire.core.arrays import Matrix, Pixels, Vector
from fedfire.core.storage import write_atomically
from fedfire.data.dataset.examples import read_examples
from fedfire.data.media.images import UnreadableImageError, read_image
from fedfire.watch.pictures.disk_writer import DiskWriter
from fedfire.watch.pictures.erasure.selection import ErasureScope
from fedfire.watch.pictures.snapshots import pixels_of, snapshot_jpeg
from fedfire.watch.settings import Ordinary, slug

_EVERY_SECONDS = 60
# A fire may smoulder before it alarms, and after it clears.
_QUIET_SECONDS, _AROUND_A_FIRE_SECONDS = 300, 1800
_LONGEST_SIDE, _THUMBNAIL = 960, (16, 12)
_NAME = "%Y%m%dT%H%M%S"


@dataclass
class _Waiting:
    """A camera's frames that have yet to be followed by enough quiet."""

    due: float = -math.inf
    frames: deque[tuple[float, datetime, bytes]] = field(default_factory=deque)


class OrdinaryFrames:
    """The scoring loop calls it, and ``disk`` does the work."""

    def __init__(self, examples: Path, settings: Ordinary, disk: DiskWriter) -> None:
        self._examples, self._settings, self._disk = examples, settings, disk
        self._waiting: dict[str, _Waiting] = {}
        self._thumbnails: dict[Path, Vector] = {}
        self._lock = threading.Lock()

    def distrust(self, camera: str, now: float) -> None:
        """For a frame with an alarm."""
        self._waiting[camera] = _Waiting(now + _QUIET_SECONDS)

    def is_due(self, camera: str, now: float) -> bool:
        return now >= self._waiting.setdefault(camera, _Waiting()).due

    def offer(self, camera: str, pixels: Pixels, now: float, taken: datetime) -> None:
        waiting = self._waiting.setdefault(camera, _Waiting())
        (image := Image.fromarray(pixels)).thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        waiting.due = now + _EVERY_SECONDS
        jpeg = snapshot_jpeg(image)
        with self._lock:
            waiting.frames.append((now, taken, jpeg))
            while waiting.frames[0][0] <= now - _QUIET_SECONDS:
                quiet = waiting.frames.popleft()[1:]
                self._disk.submit(camera, partial(self._keep, camera, *quiet))

    def forget(self, selection: ErasureScope) -> None:
        """Or the frames that wait would be saved after the erasure."""
        with self._lock:
            for camera, waiting in self._waiting.copy().items():
                waiting.frames = deque(
                    own
                    for own in waiting.frames
                    if not selection.covers(camera, own[1].timestamp())
                )
        self._disk.submit(("thumbnails",), self._thumbnails.clear)

    def _keep(self, camera: str, taken: datetime, jpeg: bytes) -> None:
        folder = ordinary_folder(self._examples) / slug(camera)
        new, kept = folder / f"{taken.astimezone(UTC):{_NAME}}.jpg", _frames_in(folder)
        self._thumbnails[new] = _thumbnail(Image.fromarray(pixels_of(jpeg)))
        times = kept | {new: taken.timestamp()}
        fires = [
            own.time.timestamp()
            for own in read_examples(self._examples)
            if own.camera == camera and own.verdict != "false"
        ]
        wanted = [
            path
            for path in sorted(times)
            if times[path] > times[new] - 86400 * self._settings.days
            and all(abs(times[path] - fire) > _AROUND_A_FIRE_SECONDS for fire in fires)
            and self._is_readable(path)
        ]
        while len(wanted) > self._settings.frames:
            del wanted[_most_redundant(np.stack([self._thumbnails[path] for path in wanted]))]
        for path in times.keys() - set(wanted):
            path.unlink(missing_ok=True)
            self._thumbnails.pop(path, None)
        if new in wanted:
            write_atomically(new, jpeg)

    def _is_readable(self, path: Path) -> bool:
        with suppress(UnreadableImageError):
            if path not in self._thumbnails:
                self._thumbnails[path] = _thumbnail(read_image(path))
        return path in self._thumbnails


def ordinary_folder(examples: Path) -> Path:
    """It has a folder for each camera."""
    return examples / "no_fire" / "ordinary"


def frame_time(path: Path) -> float | None:
    with suppress(ValueError):
        return datetime.strptime(path.stem, _NAME).replace(tzinfo=UTC).timestamp()
    return None


def _frames_in(folder: Path) -> dict[Path, float]:
    """With their times. Files of other names are never touched."""
    return {path: time for path in folder.glob("*.jpg") if (time := frame_time(path)) is not None}


def _thumbnail(image: Image.Image) -> Vector:
    """Brightness and colour count, so a night is far from any day."""
    return np.asarray(image.resize(_THUMBNAIL, Image.Resampling.BOX), np.float32).ravel()


def _most_redundant(thumbnails: Matrix) -> int:
    """The later of the two that are most alike, so that a still scene costs the disk nothing."""
    squares = np.square(thumbnails, dtype=np.float64).sum(axis=1)
    distances = squares[:, None] + squares - 2 * thumbnails.astype(np.float64) @ thumbnails.T
    distances[np.triu_indices(len(thumbnails))] = np.inf
    return int(distances.min(axis=1).argmin())
