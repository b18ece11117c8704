"""Turns videos and a watch's examples into images that stay as they are, and splits them by time.

A watch adds and removes files at any moment, so a data set keeps copies.
"""

import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image

from fedfire.core.errors import FedfireError
from fedfire.core.progress import track
from fedfire.core.storage import write_atomically
from fedfire.data.dataset.examples import Example, example_of, is_ordinary_frame, is_verdict_frame
from fedfire.data.dataset.scan import Found, Scan
from fedfire.data.media.close_ups import close_up
from fedfire.data.media.images import (
    LONGEST_SIDE,
    UnreadableImageError,
    as_jpeg,
    has_video_suffix,
    masked,
    read_content,
    read_image,
)
from fedfire.data.vocabulary import Split

FRAMES = ".frames"  # Hidden, so that a data set inside the scanned folder is not scanned.

_MAX_PER_VIDEO = 60
_HELD_OUT_SHARE = 0.2  # For validation, and again for the test.
_COMPLETE = "complete"
_UP_TO_THE_HOUR = len("YYYYMMDDTHH")


def with_frames(scanned: Scan, store: Path) -> Scan:
    """Each video and example gives way to its frames, which are kept in ``store``."""
    result = replace(scanned, found=[], skipped=list(scanned.skipped))
    for found in track(scanned.found, "Reading footage", len(scanned.found)):
        try:
            result.found += list(_frames(found, store))
        except UnreadableImageError as error:
            result.skipped.append((found.path, error.reason))
    return result


def splits_by_time(frames: Sequence[Found]) -> list[Split]:
    """Each camera's newest frames are held out. A verdict is always trained on."""
    cameras = defaultdict(list)
    for index, frame in enumerate(frames):
        if frame.moment and not frame.split:
            cameras[frame.moment.camera].append((frame.moment.order, index))
    splits = [frame.split or "train" for frame in frames]
    for timed in cameras.values():
        held = max(1, round(_HELD_OUT_SHARE * len(timed)))
        for age, (_, index) in enumerate(sorted(timed, reverse=True)[:-1][: 2 * held]):
            splits[index] = "test" if age < held else "validation"
    return splits


def keep_image(store: Path, content: bytes) -> Path:
    """Under a name that only its content has."""
    if not (path := store / f"{hashlib.sha256(content).hexdigest()}.jpg").exists():
        write_atomically(path, content)
    return path


def remove_unlisted(store: Path, listed: Iterable[Path]) -> None:
    """A video's frames stay or go together."""
    kept = {part for path in listed for part in (path, path.parent)} - {store}
    for path in sorted(store.rglob("*"), reverse=True):
        if kept.isdisjoint((path, path.parent)):
            path.rmdir() if path.is_dir() else path.unlink(missing_ok=True)


def _frames(found: Found, store: Path) -> Iterator[Found]:
    path = found.path
    if has_video_suffix(path):
        for frame in _video_frames(path, store):
            # A fire's frames are known by their names as one video's, and share a split.
            own = replace(found, path=frame, boxes=(), unit=frame.parent.name)
            yield own.at(frame, path, frame.name) if found.label == "no_fire" else own
    elif is_ordinary_frame(path):
        hour = hashlib.sha256(bytes(path.with_name(path.name[:_UP_TO_THE_HOUR]))).hexdigest()[:24]
        own = replace(found, unit=hour)
        yield own.at(keep_image(store, read_content(path)), path.parent, path.name)
    elif is_verdict_frame(path):
        if not (example := example_of(path)):
            raise UnreadableImageError(path, "its verdict is being written, or is damaged")
        own = replace(found, label=example.label, split="train", kind="verdict", unit=example.id)
        for jpeg in verdict_pictures(path, example, example.images(path.parents[2]).index(path)):
            yield replace(own, path=keep_image(store, jpeg))
    else:
        yield found


def verdict_pictures(path: Path, example: Example, number: int) -> Iterator[bytes]:
    """What the networks were shown: the masked frame, and the close-up at its box."""
    yield as_jpeg(frame := masked(read_image(path), example.mask))
    box = example.frames[number].box
    if box and (near := close_up(frame, box)):
        yield as_jpeg(near)


def _video_frames(video: Path, store: Path) -> list[Path]:
    try:
        status = video.stat()
    except OSError as error:
        raise UnreadableImageError(video, str(error.strerror).lower()) from None
    identity = bytes(video) + f" {status.st_size} {status.st_mtime_ns}".encode()
    folder = store / hashlib.sha256(identity).hexdigest()[:24]
    if not (folder / _COMPLETE).exists():
        title = re.sub(r"[^A-Za-z0-9]+", "-", video.stem)[:48]
        for number, jpeg in enumerate(_sampled(video)):
            write_atomically(folder / f"{title}-{folder.name[:8]}_frame_{number:03}.jpg", jpeg)
        write_atomically(folder / _COMPLETE, b"")
    return sorted(folder.glob("*.jpg"))


def _sampled(video: Path) -> list[bytes]:
    """One frame a second. Whenever that gives too many, every other goes, and the pace halves."""
    from fedfire.data.media.decoding import decoded, opened

    jpegs: list[bytes] = []
    period, last = 1, -math.inf
    try:
        if not video.is_file():  # A named pipe would block.
            raise FedfireError("it is no ordinary file")
        with opened(str(video.absolute()), None, {}) as container:
            for picture, seconds in decoded(container):
                if abs(seconds - last) < period - 1e-3:
                    continue
                image = Image.fromarray(picture.to_ndarray(format="rgb24"))
                image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
                jpegs.append(as_jpeg(image.rotate(picture.rotation, expand=True)))
                last = seconds
                if len(jpegs) > _MAX_PER_VIDEO:
                    jpegs, period = jpegs[::2], 2 * period
    except Exception as error:  # noqa: BLE001
        # Decoders raise all kinds of errors, and one odd file must not cost the others.
        reason = str(error) if isinstance(error, FedfireError) else type(error).__name__
        raise UnreadableImageError(video, f"the video cannot be read: {reason}") from None
    if not jpegs:
        raise UnreadableImageError(video, "the video holds no frames")
    return jpegs
