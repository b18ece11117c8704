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

THUMBNAIL, CLIP, SCORES = "thumbnail.jpg", "clip.mp4", "scores.json"
_MAX_UNSAVED = 200


def frame_file(number: int) -> str:
    return f"frame-{number}.jpg"


def own_files(folder: Path) -> list[Path]:
    """Those in an incident's folder that fedfire has put there."""
    return files_in(folder, "|".join([r"frame-\d+\.jpg", THUMBNAIL, CLIP, SCORES, PARTIAL]))


class IncidentFiles:
    """The latest files are served from memory until the disk has taken them."""

    def __init__(self, folder: Path, disk: DiskWriter) -> None:
        self._folder, self._disk = folder, disk
        self._unsaved: dict[Path, bytes] = {}
        self._lock = threading.Lock()

    def put(self, incident: str, name: str, content: bytes) -> None:
        with self._lock:
            self._unsaved[self._folder / incident / name] = content
            if len(self._unsaved) > _MAX_UNSAVED:
                del self._unsaved[next(iter(self._unsaved))]
        self._disk.submit(self._folder, self._save)

    def find(self, incident: str, name: str) -> bytes | Path | None:
        path = self._folder / incident / name
        return self._unsaved.get(path) or (path if path.is_file() else None)

    def read(self, incident: str, name: str) -> bytes | None:
        found = self.find(incident, name)
        return found.read_bytes() if isinstance(found, Path) else found

    def remove(self, incidents: Collection[str]) -> None:
        self._drop_unsaved(incidents)
        self._disk.submit(tuple(incidents), partial(self._delete, incidents))

    def erase(self, incidents: Collection[str]) -> None:
        """Unlike ``remove``, it leaves any file that someone else has put beside them."""
        self._drop_unsaved(incidents)
        self._disk.submit(("erase", *incidents), partial(self._delete_own, incidents))

    def older_than(self, seconds: float) -> set[str]:
        """The incidents whose files were last written before that time."""
        with suppress(OSError):
            return {own.name for own in self._folder.iterdir() if own.stat().st_mtime < seconds}
        return set()

    def _drop_unsaved(self, incidents: Collection[str]) -> None:
        with self._lock:
            self._unsaved = {
                path: own
                for path, own in self._unsaved.items()
                if path.parent.name not in incidents
            }

    def _save(self) -> None:
        for path, content in self._unsaved.copy().items():
            write_atomically(path, content)
            with self._lock:
                if self._unsaved.get(path) is content:
                    del self._unsaved[path]

    def _delete(self, incidents: Collection[str]) -> None:
        for incident in incidents:
            if (own := self._folder / incident).is_dir():
                shutil.rmtree(own)

    def _delete_own(self, incidents: Collection[str]) -> None:
        for incident in incidents:
            for file in own_files(self._folder / incident):
                file.unlink(missing_ok=True)
            with suppress(OSError):
                (self._folder / incident).rmdir()
