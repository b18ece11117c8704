"""Each incident's pictures, clip and scores, in a folder of its own."""

import shutil
import threading
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

from fedfire.core.storage import write_atomically
from fedfire.watch.pictures.disk_writer import DiskWriter
from fedfire.watch.pictures.erasure.findings import PARTIAL, files_in
from fedfire.watch.pictures.verified import VERIFIED_FILE

THUMBNAIL = "thumbnail.jpg"
CLIP = "clip.mp4"
SCORES = "scores.json"

_FRAME_PATTERN = r"frame-\d+\.jpg"
_MAX_UNSAVED_FILES = 200


def frame_file(number: int) -> str:
    return f"frame-{number}.jpg"


def recorded_files(folder: Path) -> list[Path]:
    """Those in an incident's folder that fedfire has put there."""
    names = [_FRAME_PATTERN, THUMBNAIL, CLIP, SCORES, VERIFIED_FILE, PARTIAL]
    return files_in(folder, "|".join(names))


class IncidentFiles:
    """The files of all incidents. The latest are served from memory until the disk has them."""

    def __init__(self, folder: Path, disk: DiskWriter) -> None:
        self._folder = folder
        self._disk = disk
        self._unsaved: dict[Path, bytes] = {}
        self._lock = threading.Lock()

    def put(self, incident_id: str, name: str, content: bytes) -> None:
        with self._lock:
            self._unsaved[self._folder / incident_id / name] = content
            if len(self._unsaved) > _MAX_UNSAVED_FILES:
                oldest = next(iter(self._unsaved))
                del self._unsaved[oldest]
        self._disk.submit(self._folder, self._save)

    def find(self, incident_id: str, name: str) -> bytes | Path | None:
        path = self._folder / incident_id / name
        unsaved = self._unsaved.get(path)
        if unsaved:
            return unsaved
        return path if path.is_file() else None

    def read(self, incident_id: str, name: str) -> bytes | None:
        found = self.find(incident_id, name)
        return found.read_bytes() if isinstance(found, Path) else found

    def remove(self, ids: Collection[str]) -> None:
        self._drop_unsaved(ids)
        self._disk.submit(tuple(ids), partial(self._delete_folders, ids))

    def erase(self, ids: Collection[str]) -> None:
        """Unlike ``remove``, it leaves any file that someone else has put beside them."""
        self._drop_unsaved(ids)
        self._disk.submit(("erase", *ids), partial(self._delete_recorded_files, ids))

    def older_than(self, seconds: float) -> set[str]:
        """The incidents whose files were last written before that time."""
        with suppress(OSError):
            folders = self._folder.iterdir()
            return {folder.name for folder in folders if folder.stat().st_mtime < seconds}
        return set()

    def _drop_unsaved(self, ids: Collection[str]) -> None:
        with self._lock:
            for path in [*self._unsaved]:
                if path.parent.name in ids:
                    del self._unsaved[path]

    def _save(self) -> None:
        for path, content in self._unsaved.copy().items():
            write_atomically(path, content)
            with self._lock:
                if self._unsaved.get(path) is content:
                    del self._unsaved[path]

    def _delete_folders(self, ids: Collection[str]) -> None:
        for incident_id in ids:
            folder = self._folder / incident_id
            if folder.is_dir():
                shutil.rmtree(folder)

    def _delete_recorded_files(self, ids: Collection[str]) -> None:
        for incident_id in ids:
            folder = self._folder / incident_id
            for file in recorded_files(folder):
                file.unlink(missing_ok=True)
            with suppress(OSError):
                folder.rmdir()
