"""Frames from a folder into which a camera keeps putting images or videos."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

from fedfire.core.formatting import natural_order
from fedfire.data.media.decoding import SourceError
from fedfire.data.media.images import is_image_name, walk
from fedfire.watch.settings import Camera
from fedfire.watch.sources.frames import Frame
from fedfire.watch.sources.recordings import frames_in, is_video

_SETTLED_SECONDS = 2  # A video that has not grown for so long is taken as complete.
_PAUSE_TO_LISTING = 4  # So that a huge folder takes at most a fifth of a core.


class _Version(NamedTuple):
    """The system sets ``changed_ns``, whatever date the camera gives the file."""

    changed_ns: int
    size: int


class UploadFolder:
    """Gives each file that is new or has changed since this object was made, once."""

    def __init__(self, folder: Path, camera: Camera, on_damage: Callable[[], None]) -> None:
        self._folder, self._camera, self._on_damage = folder, camera, on_damage
        self._missed_at: int | None = None
        self._done: dict[Path, _Version] | None = None
        self._growing: dict[Path, tuple[_Version, float]] = {}

    def new_frames(self) -> Iterator[Frame]:
        """One look at the folder, after which it is time for the next."""
        began = time.monotonic()
        listing = self._listing()
        pause = _PAUSE_TO_LISTING * (time.monotonic() - began)
        if self._done is None:  # What was there before the watch began is not news.
            since = self._missed_at
            self._done = {f: v for f, v in listing.items() if not since or v.changed_ns < since}
        self._done = {file: own for file, own in self._done.items() if listing.get(file) == own}
        self._growing = {file: own for file, own in self._growing.items() if file in listing}
        new = listing.keys() - self._done.keys()
        for file in sorted(new, key=lambda file: (listing[file].changed_ns, natural_order(file))):
            is_image = is_image_name(file.name)
            if is_image or self._has_settled(file, listing[file]):
                self._done[file] = listing[file]
                try:
                    yield from frames_in(file, self._camera) if is_image or is_video(file) else ()
                except SourceError:  # If it was half written, it will change and be read again.
                    self._on_damage()
        time.sleep(pause)

    def _has_settled(self, file: Path, version: _Version) -> bool:
        before, since = self._growing.pop(file, (None, 0))
        if before == version and time.monotonic() - since >= _SETTLED_SECONDS:
            return True
        self._growing[file] = (version, since if before == version else time.monotonic())
        return False

    def _listing(self) -> dict[Path, _Version]:
        listing = {}
        try:
            for file in walk(self._folder):
                with suppress(OSError):  # Deleted meanwhile, or a dangling link.
                    if S_ISREG((status := file.stat()).st_mode):
                        listing[file] = _Version(status.st_ctime_ns, status.st_size)
        except OSError as error:
            self._missed_at = self._missed_at or time.time_ns()
            raise SourceError(str(error.strerror).lower()) from None
        return listing
