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
from fedfire.core.clock import mark_newest, modified_at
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
_NAMES = "*-????????T??h_frame_?????????.jpg"
_STAMP = "%Y%m%dT%Hh_frame_%M%S%f"
_STAMP_LENGTH = 32  # With the suffix.
_DOUBT_SECONDS = 10
_DOUBTS_REMEMBERED = 200
_SNAPSHOTS_IN_MEMORY = 32
_SAVE_SECONDS = 1


class SnapshotStore:
    """A folder of pictures within a budget, from which the oldest go first.

    Other files, and those sorted into subfolders, are never touched.
    """

    def __init__(self, folder: Path, megabytes: float) -> None:
        self._folder = folder
        self._budget = megabytes * 1e6

    def save(self, camera: str, jpeg: bytes) -> Path | None:
        """None if it alone is over the budget."""
        if len(jpeg) > self._budget:
            return None
        stamp = f"{datetime.now(UTC):{_STAMP}}"[:-1]
        path = self._folder / f"{slug(camera)}-{stamp}.jpg"
        self._shrink_to(self._budget - len(jpeg))
        write_atomically(path, jpeg)
        with suppress(FileNotFoundError):  # The operator may be sorting them.
            mark_newest(path, self._folder.glob(_NAMES))
        return path

    def _shrink_to(self, budget: float) -> None:
        oldest_first = sorted(
            self._folder.glob(_NAMES),
            key=lambda path: (modified_at(path), path.name[-_STAMP_LENGTH:]),
        )
        for path in reversed(oldest_first):
            with suppress(FileNotFoundError):  # The operator may be sorting them.
                budget -= path.stat().st_size
                if budget < 0:
                    path.unlink()


class AlarmSnapshots:
    """The marked pictures of alarms.

    The latest are also kept in memory, so that a failing disk costs no alarm its picture.
    """

    def __init__(self, store: SnapshotStore, disk: DiskWriter) -> None:
        self.store = store
        self._disk = disk
        self._recent: OrderedDict[str, tuple[Event, bytes]] = OrderedDict()
        self._erased: dict[str, ErasureScope] = {}

    def attach(self, notice: EventWithFrame) -> Event:
        """The event, with its snapshot's path if that could be saved in time."""
        event = notice.event
        if notice.pixels is None:
            return event
        jpeg = snapshot_jpeg(annotated(notice.pixels, event))
        self._recent[event.id] = event, jpeg
        if len(self._recent) > _SNAPSHOTS_IN_MEMORY:
            self._recent.popitem(last=False)

        camera = event.camera or ""
        saved: list[Path | None] = []
        self._disk.submit(camera, lambda: saved.append(self.store.save(camera, jpeg)))
        self._disk.flush(_SAVE_SECONDS)
        path = saved[0] if saved else None
        return event.model_copy(update={"snapshot": printable(path) if path else None})

    def jpeg_of(self, event: Event) -> bytes | None:
        """None if it has none, or that has been deleted since."""
        recent = self._recent.get(event.id)
        if recent:
            _, jpeg = recent
            return jpeg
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
        if not origin:
            return False
        return any(selection.covers(*origin) for selection in self._erased.values())


class DoubtfulFrames:
    """Frames to learn from: not too often, and none that looks like a camera's earlier one."""

    def __init__(self, store: SnapshotStore, disk: DiskWriter) -> None:
        self._store = store
        self._disk = disk
        self._due_at: dict[str, float] = {}
        self._saved_hashes: dict[str, deque[int]] = {}

    def consider(self, camera: str, pixels: Pixels, now: float) -> None:
        if now >= self._due_at.get(camera, -math.inf):
            self._due_at[camera] = now + _DOUBT_SECONDS
            self._disk.submit(camera, partial(self._save_if_new, camera, Image.fromarray(pixels)))

    def forget(self, selection: ErasureScope) -> None:
        for camera in filter(selection.has_camera, [*self._saved_hashes]):
            del self._saved_hashes[camera]

    def _save_if_new(self, camera: str, image: Image.Image) -> None:
        saved = self._saved_hashes.setdefault(camera, deque(maxlen=_DOUBTS_REMEMBERED))
        image_hash = perceptual_hash(image.convert("L"))
        if all((image_hash ^ other).bit_count() > NEAR_DUPLICATE_BITS for other in saved):
            self._store.save(camera, snapshot_jpeg(image))
            saved.append(image_hash)


def camera_and_time(file: Path) -> tuple[str, float] | None:
    """The camera's slug and the seconds since 1970, if a ``SnapshotStore`` has named the file."""
    match = re.fullmatch(r"([\w-]+)-(\d{8}T\d\dh_frame_\d{9})\.jpg", file.name)
    if not match:
        return None
    try:
        saved = datetime.strptime(match[2], _STAMP).replace(tzinfo=UTC)
    except ValueError:
        return None
    return match[1], saved.timestamp()


def snapshot_jpeg(image: Image.Image) -> bytes:
    return as_jpeg(image, quality=85)


def pixels_of(jpeg: bytes) -> Pixels:
    return np.asarray(Image.open(io.BytesIO(jpeg)))
