"""A bounded sample of each camera's ordinary frames, for the site's node to train on.

It goes by their times alone. To prefer unusual pictures would be to prefer an unnoticed fire's.

Beside them lie the recurrences of false alarms. A verdict quiets its own camera, so nobody judges
that thing twice, while private training learns only what many events show.
"""

import hashlib
import math
import threading
from collections import Counter, deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from fedfire.core.arrays import Pixels
from fedfire.core.clock import DAY_SECONDS, HOUR_SECONDS, SteadyDate
from fedfire.core.storage import write_atomically
from fedfire.data.dataset.verdicts import (
    EVENT_GAP,
    MAX_EVENT,
    TIME_IN_NAME,
    read_examples,
    recurrence_of,
)
from fedfire.data.media.images import UnreadableImageError, read_image
from fedfire.watch.pictures.disk_writer import DiskWriter
from fedfire.watch.pictures.erasure.selection import ErasureScope
from fedfire.watch.pictures.snapshots import snapshot_jpeg
from fedfire.watch.scoring.corrections import Recurrence
from fedfire.watch.settings import Ordinary, slug

_EVERY_SECONDS = 60
# A fire may smoulder before it alarms, and after it clears.
_QUIET_SECONDS = 300
_AROUND_A_FIRE_SECONDS = 1800
_MAX_SIDE = 960
_MAX_RECURRENCES = 300  # Of a camera.
_RECURRENCES_AN_EVENT = 3
_GATHERING_SECONDS = 300  # From the beginning of an event.
_DATE_FILE = ".date.json"


class _Candidate(NamedTuple):
    """A picture that may be kept, with its time by the steady clock and by the calendar."""

    offered_at: float
    taken: datetime
    jpeg: bytes
    verdict_id: str | None = None  # Of a recurrence.
    logit: float = 0

    @property
    def name(self) -> str:
        time = f"{self.taken.astimezone(UTC):{TIME_IN_NAME}}"
        return f"{time}-{self.verdict_id}.jpg" if self.verdict_id else f"{time}.jpg"


@dataclass
class _Waiting:
    """A camera's pictures that have yet to be followed by enough quiet.

    An event is a unit of privacy, so recurrences are gathered only at its beginning. One may
    already be going on at the start, and after an alarm.
    """

    event_began_at: float
    recurred_at: float
    due_at: float = -math.inf
    gathers_until: float = -math.inf
    frames: deque[_Candidate] = field(default_factory=deque)
    recurrences: list[_Candidate] = field(default_factory=list)

    def note_recurrence(self, now: float) -> None:
        """What never stops is a new event each day."""
        has_paused = now - self.recurred_at > EVENT_GAP.total_seconds()
        if has_paused or now - self.event_began_at >= MAX_EVENT.total_seconds():
            self.event_began_at = now
            self.gathers_until = now + _GATHERING_SECONDS
        self.recurred_at = now

    def take_ripe(self, now: float) -> list[_Candidate]:
        ripe = []
        while self.frames and self.frames[0].offered_at <= now - _QUIET_SECONDS:
            ripe.append(self.frames.popleft())
        if self.gathers_until <= now - _QUIET_SECONDS:
            ripe += self.recurrences
            self.recurrences = []
        return ripe


class OrdinaryFrames:
    """The sample of ordinary frames. The scoring loop offers them, and ``disk`` does the work."""

    def __init__(self, examples: Path, settings: Ordinary, disk: DiskWriter) -> None:
        self._examples = examples
        self._settings = settings
        self._disk = disk
        self._waiting: dict[str, _Waiting] = {}
        self._readable: set[Path] = set()
        self._lock = threading.Lock()
        self._steady_seconds = 0.0
        self._date: SteadyDate | None = None

    def distrust(self, camera: str, now: float) -> None:
        """For a frame with an alarm."""
        self._waiting[camera] = _Waiting(now, now, due_at=now + _QUIET_SECONDS)

    def is_due(self, camera: str, now: float) -> bool:
        return now >= self._waiting_at(camera, now).due_at

    def offer(self, camera: str, pixels: Pixels, now: float, taken: datetime) -> None:
        candidate = _Candidate(now, taken, _jpeg(pixels))
        waiting = self._waiting_at(camera, now)
        waiting.due_at = now + _EVERY_SECONDS
        with self._lock:
            waiting.frames.append(candidate)
            self._keep_ripe(camera, waiting, now)

    def offer_recurrence(self, camera: str, seen: Recurrence, now: float, taken: datetime) -> None:
        """Of an event's first minutes, the pictures that are most like fire are kept."""
        waiting = self._waiting_at(camera, now)
        with self._lock:
            self._keep_ripe(camera, waiting, now)
            waiting.note_recurrence(now)
            if now < waiting.gathers_until:
                new = _Candidate(now, taken, _jpeg(seen.picture), seen.verdict_id, seen.logit)
                ranked = sorted([*waiting.recurrences, new], key=lambda each: -each.logit)
                waiting.recurrences = ranked[:_RECURRENCES_AN_EVENT]

    def forget(self, selection: ErasureScope) -> None:
        """Or the pictures that wait would be saved after the erasure."""

        def staying(camera: str, pictures: Iterable[_Candidate]) -> list[_Candidate]:
            return [
                each for each in pictures if not selection.covers(camera, each.taken.timestamp())
            ]

        with self._lock:
            for camera, waiting in self._waiting.copy().items():
                waiting.frames = deque(staying(camera, waiting.frames))
                waiting.recurrences = staying(camera, waiting.recurrences)

    def _waiting_at(self, camera: str, now: float) -> _Waiting:
        return self._waiting.setdefault(camera, _Waiting(now, now))

    def _keep_ripe(self, camera: str, waiting: _Waiting, now: float) -> None:
        """On a disk that hangs, a camera's new frame takes the place of the one that waits."""
        for number, candidate in enumerate(waiting.take_ripe(now)):
            key = (camera, number) if candidate.verdict_id else camera
            self._disk.submit(key, partial(self._keep, camera, candidate))

    def _keep(self, camera: str, frame: _Candidate) -> None:
        """Adds the picture to the camera's folder, unless it is among those that have to go."""
        folder = ordinary_folder(self._examples) / slug(camera)
        new = folder / frame.name
        self._readable.add(new)
        times = _frames_in(folder) | {new: frame.taken.timestamp()}

        dates = (times[new], self._steady_date(frame))
        max_age = DAY_SECONDS * self._settings.days
        verdicts = [each for each in read_examples(self._examples) if each.camera == camera]
        fire_times = [each.time.timestamp() for each in verdicts if each.verdict != "false"]
        false_ids = {each.id for each in verdicts if each.verdict == "false"}
        if frame.verdict_id and frame.verdict_id not in false_ids:
            del times[new]  # Its verdict was withdrawn while it waited.
        sound = [
            path
            for path in sorted(times)
            if any(abs(date - times[path]) < max_age for date in dates)
            and all(abs(times[path] - fire) > _AROUND_A_FIRE_SECONDS for fire in fire_times)
            and self._is_readable(path)
        ]
        recurrences = list(filter(recurrence_of, sound))
        wanted = sorted(set(sound) - set(recurrences))
        while len(wanted) > self._settings.frames:
            wanted.remove(_first_to_go({path: times[path] for path in wanted}))
        wanted += recurrences[-_MAX_RECURRENCES:]

        for path in times.keys() - set(wanted):
            path.unlink(missing_ok=True)
            self._readable.discard(path)
        if new in wanted:
            write_atomically(new, frame.jpeg)

    def _steady_date(self, frame: _Candidate) -> float:
        """When it was taken, by a date that no step of the clock changes."""
        self._steady_seconds = max(self._steady_seconds, frame.offered_at)
        if not self._date:
            file = ordinary_folder(self._examples) / _DATE_FILE
            self._date = SteadyDate(file, lambda: self._steady_seconds)
        date = self._date.now(frame.taken.timestamp())
        self._date.save_if_due()
        return date

    def _is_readable(self, path: Path) -> bool:
        with suppress(UnreadableImageError):
            if path not in self._readable:
                read_image(path)
                self._readable.add(path)
        return path in self._readable


def ordinary_folder(examples: Path) -> Path:
    """It has a folder for each camera."""
    return examples / "no_fire" / "ordinary"


def remove_frames_of_fire(examples: Path, camera: str, began: datetime, ended: datetime) -> None:
    """They were not ordinary after all."""
    first = began.timestamp() - _AROUND_A_FIRE_SECONDS
    last = ended.timestamp() + _AROUND_A_FIRE_SECONDS
    for path, time in _frames_in(ordinary_folder(examples) / slug(camera)).items():
        if first <= time <= last:
            path.unlink(missing_ok=True)


def frame_time(path: Path) -> float | None:
    """Of an ordinary frame or a recurrence."""
    recurrence = recurrence_of(path)
    if recurrence:
        return recurrence[0].timestamp()
    with suppress(ValueError):
        return datetime.strptime(path.stem, TIME_IN_NAME).replace(tzinfo=UTC).timestamp()
    return None


def _jpeg(pixels: Pixels) -> bytes:
    image = Image.fromarray(pixels)
    image.thumbnail((_MAX_SIDE, _MAX_SIDE))
    return snapshot_jpeg(image)


def _frames_in(folder: Path) -> dict[Path, float]:
    """With their times. Files of other names are never touched."""
    times = {path: frame_time(path) for path in folder.glob("*.jpg")}
    return {path: time for path, time in times.items() if time is not None}


def _first_to_go(times: Mapping[Path, float]) -> Path:
    """One of the fullest hour of the day, so that nights stay. The hash of its name is its lot.

    The second half of an hour goes before the first. An hour is a unit of privacy, and so no
    event of under half an hour is left in two of them.
    """
    hours = {path: time % DAY_SECONDS // HOUR_SECONDS for path, time in times.items()}
    counts = Counter(hours.values())

    def rank(path: Path) -> tuple[bool, int, bytes]:
        is_late = times[path] % HOUR_SECONDS >= HOUR_SECONDS / 2
        lot = hashlib.sha256(f"{path.parent.name}/{path.name}".encode()).digest()
        return is_late, counts[hours[path]], lot

    return max(times, key=rank)
