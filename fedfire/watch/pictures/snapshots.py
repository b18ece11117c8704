"""Saved frames, within a disk budget: marked snapshots of alarms, and unmarked ones to train on."""

import io
import math
import re
from collections import OrderedDict, deque
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from fedfire.core.arrays import Pixels
from fedfire.core.formatting import printable
from fedfire.core.storage import write_atomically
from fedfire.data.dataset.duplicates import NEAR_DUPLICATE_BITS, perceptual_hash
from fedfire.data.media.images import as_jpeg
from fedfire.watch.alarms.events import Event, EventWithFrame
from fedfire.watch.pictures.annotation import annotated
from fedfire.watch.pictures.disk_writer import DiskWriter
from fedfire.watch.pictures.erasure.selection import ErasureScope
from fedfire.watch.settings import slug

# `data prepare` takes such names for frames of one video, and keeps each hour's in one split.
_OWN_NAMES = "*-????????T??h_frame_?????????.jpg"
_STAMP = "%Y%m%dT%Hh_frame_%M%S%f"
_DOUBT_SECONDS, _DOUBTS_REMEMBERED = 10, 200
_SNAPSHOTS_IN_MEMORY, _SAVE_SECONDS = 32, 1


class SnapshotStore:
    """The oldest go first. Other files, and those sorted into subfolders, are never touched."""

    def __init__(self, folder: Path, megabytes: float) -> None:
        self._folder, self._budget = folder, megabytes * 1e6

    def save(self, camera: str, jpeg: bytes) -> Path | None:
        """None if it alone is over the budget."""
        if len(jpeg) > self._budget:
            return None
        stamp = f"{datetime.now(UTC):{_STAMP}}"[:-1]
        self._shrink_to(self._budget - len(jpeg))
        write_atomically(path := self._folder / f"{slug(camera)}-{stamp}.jpg", jpeg)
        return path

    def _shrink_to(self, budget: float) -> None:
        newest_first = sorted(self._folder.glob(_OWN_NAMES), key=lambda p: p.name[-32:])[::-1]
        for path in newest_first:
            with suppress(FileNotFoundError):  # The operator may be sorting them.
                if (budget := budget - path.stat().st_size) < 0:
                    path.unlink()


class AlarmSnapshots:
    """The latest are also kept in memory, so that a failing disk costs no alarm its picture."""

    def __init__(self, store: SnapshotStore, disk: DiskWriter) -> None:
        self.store, self._disk = store, disk
        self._recent: OrderedDict[str, tuple[Event, bytes]] = OrderedDict()
        self._erased: dict[str, ErasureScope] = {}

    def attach(self, notice: EventWithFrame) -> Event:
        """The event, with its snapshot's path if that could be saved in time."""
        event, camera = notice.event, notice.event.camera or ""
        if notice.pixels is None:
            return event
        jpeg = snapshot_jpeg(annotated(notice.pixels, event))
        self._recent[event.id] = event, jpeg
        if len(self._recent) > _SNAPSHOTS_IN_MEMORY:
            self._recent.popitem(last=False)
        saved: list[Path | None] = []
        self._disk.submit(camera, lambda: saved.append(self.store.save(camera, jpeg)))
        self._disk.flush(_SAVE_SECONDS)
        path = saved[0] if saved else None
        return event.model_copy(update={"snapshot": path and printable(path)})

    def jpeg_of(self, event: Event) -> bytes | None:
        """None if it has none, or that has been deleted since."""
        if recent := self._recent.get(event.id):
            return recent[1]
        if event.snapshot and not self._disk.error and not self._is_erased(Path(event.snapshot)):
            with suppress(OSError):
                return Path(event.snapshot).read_bytes()
        return None

    def forget(self, selection: ErasureScope) -> None:
        """From now on no output gets these, even while their files are still there."""
        self._erased = self._erased | {selection.id: selection}
        for event, _ in [*self._recent.values()]:
            if selection.covers(event.camera or "", event.time.timestamp()):
                self._recent.pop(event.id, None)

    def _is_erased(self, file: Path) -> bool:
        origin = camera_and_time(file)
        return any(origin and own.covers(*origin) for own in self._erased.values())


class DoubtfulFrames:
    """Frames to learn from: not too often, and none that looks like a camera's earlier one."""

    def __init__(self, store: SnapshotStore, disk: DiskWriter) -> None:
        self._store, self._disk = store, disk
        self._due: dict[str, float] = {}
        self._saved: dict[str, deque[int]] = {}

    def consider(self, camera: str, pixels: Pixels, now: float) -> None:
        if now >= self._due.get(camera, -math.inf):
            self._due[camera] = now + _DOUBT_SECONDS
            self._disk.submit(camera, partial(self._save_if_new, camera, Image.fromarray(pixels)))

    def forget(self, selection: ErasureScope) -> None:
        for camera in filter(selection.has_camera, [*self._saved]):
            del self._saved[camera]

    def _save_if_new(self, camera: str, image: Image.Image) -> None:
        saved = self._saved.setdefault(camera, deque(maxlen=_DOUBTS_REMEMBERED))
        looks = perceptual_hash(image.convert("L"))
        if all((looks ^ other).bit_count() > NEAR_DUPLICATE_BITS for other in saved):
            self._store.save(camera, snapshot_jpeg(image))
            saved.append(looks)


def camera_and_time(file: Path) -> tuple[str, float] | None:
    """The camera's slug and the seconds since 1970, if a ``SnapshotStore`` has named the file."""
    if match := re.fullmatch(r"([\w-]+)-(\d{8}T\d\dh_frame_\d{9})\.jpg", file.name):
        with suppress(ValueError):
            return match[1], datetime.strptime(match[2], _STAMP).replace(tzinfo=UTC).timestamp()
    return None


def snapshot_jpeg(image: Image.Image) -> bytes:
    return as_jpeg(image, quality=85)


def pixels_of(jpeg: bytes) -> Pixels:
    return np.asarray(Image.open(io.BytesIO(jpeg)))
