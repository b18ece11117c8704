"""Saved frames, within a disk budget."""

import io
import logging
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from PIL import Image

from fedfire.arrays import Pixels
from fedfire.data.duplicates import NEAR_DUPLICATE_BITS, perceptual_hash
from fedfire.storage import write_atomically
from fedfire.watch.settings import slug

# `data prepare` takes such names for frames of one video, and keeps each hour's in one split.
_OWN_NAMES = "*-????????T??h_frame_?????????.jpg"
_DOUBT_SECONDS, _DOUBTS_REMEMBERED = 10, 200

log = logging.getLogger(__name__)


class SnapshotStore:
    """The oldest go first. Other files, and those sorted into subfolders, are never touched."""

    def __init__(self, folder: Path, megabytes: float) -> None:
        self._folder, self._budget = folder, megabytes * 1e6

    def save(self, camera: str, pixels: Pixels) -> Path | None:
        """None if it cannot be saved, which must not stop an alarm."""
        Image.fromarray(pixels).save(jpeg := io.BytesIO(), "JPEG", quality=85)
        if jpeg.tell() > self._budget:
            return None
        stamp = f"{datetime.now(UTC):%Y%m%dT%Hh_frame_%M%S%f}"[:-1]
        path = self._folder / f"{slug(camera)}-{stamp}.jpg"
        try:
            self._shrink_to(self._budget - jpeg.tell())
            write_atomically(path, jpeg.getvalue())
        except OSError as error:
            log.warning("Cannot save a frame in %s: %s.", self._folder, error.strerror)
            return None
        return path

    def _shrink_to(self, budget: float) -> None:
        newest_first = sorted(self._folder.glob(_OWN_NAMES), key=lambda p: p.name[-32:])[::-1]
        for path in newest_first:
            with suppress(FileNotFoundError):  # The operator may be sorting them.
                if (budget := budget - path.stat().st_size) < 0:
                    path.unlink()


class DoubtfulFrames:
    """One camera's doubtful frames: not too often, and none that looks like an earlier one."""

    def __init__(self, store: SnapshotStore, camera: str) -> None:
        self._store, self._camera, self._due = store, camera, -float("inf")
        self._saved: deque[int] = deque(maxlen=_DOUBTS_REMEMBERED)

    def consider(self, pixels: Pixels, now: float) -> None:
        if now < self._due:
            return
        self._due, looks = (
            now + _DOUBT_SECONDS,
            perceptual_hash(Image.fromarray(pixels).convert("L")),
        )
        if all((looks ^ other).bit_count() > NEAR_DUPLICATE_BITS for other in self._saved):
            self._saved.append(looks)
            self._store.save(self._camera, pixels)
