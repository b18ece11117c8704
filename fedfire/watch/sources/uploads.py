"""Frames from a folder into which a camera keeps putting images or videos."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

from fedfire.core.formatting import natural_order
from fedfire.data.media.images import is_image_name, walk
from fedfire.data.media.video import SourceError
from fedfire.watch.settings import Camera
from fedfire.watch.sources.frames import Frame
from fedfire.watch.sources.recordings import frames_in, is_video

_SETTLED_SECONDS = 2  # A video that has not grown for so long is taken as complete.
_PAUSE_TO_LISTING = 4  # So that a huge folder takes at most a fifth of a core.

log = logging.getLogger(__name__)


class _Version(NamedTuple):
    """One state of a file. The system sets ``changed_ns``, whatever date the camera gives it."""

    changed_ns: int
    size: int


class _Unreadable(NamedTuple):
    """A file that gave no picture. It may only be half written."""

    version: _Version
    since: float
    reason: str


class UploadFolder:
    """A followed folder. It gives each file that is new or has changed since it was made, once.

    ``on_loss`` is told why the newest upload cannot be read, once that has stopped changing.
    """

    def __init__(self, folder: Path, camera: Camera, on_loss: Callable[[str], None]) -> None:
        self._folder = folder
        self._camera = camera
        self._on_loss = on_loss
        self._unreadable_since_ns: int | None = None
        self._done: dict[Path, _Version] | None = None
        self._growing: dict[Path, tuple[_Version, float]] = {}
        self._unreadable: dict[Path, _Unreadable] = {}
        self._read_at = 0.0

    def new_frames(self) -> Iterator[Frame]:
        """One look at the folder, after which it is time for the next."""
        began_at = time.monotonic()
        listing = self._listing()
        pause = _PAUSE_TO_LISTING * (time.monotonic() - began_at)

        done = self._there_at_the_start(listing) if self._done is None else self._done
        self._done = {file: done[file] for file in done if listing.get(file) == done[file]}
        self._growing = {file: self._growing[file] for file in self._growing if file in listing}

        new = listing.keys() - self._done.keys()
        for file in sorted(new, key=lambda file: (listing[file].changed_ns, natural_order(file))):
            if is_image_name(file.name) or self._has_settled(file, listing[file]):
                self._done[file] = listing[file]
                yield from self._frames_in(file, listing[file])
        self._report_losses(listing)
        time.sleep(pause)

    def _there_at_the_start(self, listing: dict[Path, _Version]) -> dict[Path, _Version]:
        """Those are not news. If the folder could not be read at first, their dates tell."""
        start_ns = self._unreadable_since_ns
        if not start_ns:
            return listing
        return {file: version for file, version in listing.items() if version.changed_ns < start_ns}

    def _frames_in(self, file: Path, version: _Version) -> Iterator[Frame]:
        try:
            if is_image_name(file.name) or is_video(file):
                yield from frames_in(file, self._camera)
                self._read_at = time.monotonic()
        except SourceError as error:
            self._unreadable[file] = _Unreadable(version, time.monotonic(), str(error))

    def _report_losses(self, listing: dict[Path, _Version]) -> None:
        for file, (version, since, reason) in list(self._unreadable.items()):
            if listing.get(file) != version:
                del self._unreadable[file]
            elif time.monotonic() - since >= _SETTLED_SECONDS:
                del self._unreadable[file]
                log.warning("Skipped %r: %s.", str(file), reason)
                if since > self._read_at:
                    self._on_loss(reason)

    def _has_settled(self, file: Path, version: _Version) -> bool:
        before, unchanged_since = self._growing.get(file, (None, 0))
        if before != version:
            self._growing[file] = (version, time.monotonic())
            return False
        if time.monotonic() - unchanged_since < _SETTLED_SECONDS:
            return False
        del self._growing[file]
        return True

    def _listing(self) -> dict[Path, _Version]:
        listing = {}
        try:
            for file in walk(self._folder):
                with suppress(OSError):  # Deleted meanwhile, or a dangling link.
                    status = file.stat()
                    if S_ISREG(status.st_mode):
                        listing[file] = _Version(status.st_ctime_ns, status.st_size)
        except OSError as error:
            self._unreadable_since_ns = self._unreadable_since_ns or time.time_ns()
            raise SourceError(str(error.strerror).lower()) from None
        return listing
