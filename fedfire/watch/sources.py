"""Frames from streams, devices, video files and folders. No error names an address."""

import logging
import math
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from fedfire.data.images import UnreadableImageError, is_image_name, walk
from fedfire.errors import FedfireError
from fedfire.watch.frames import Frame, is_due, next_due, still_frame, video_frames
from fedfire.watch.settings import Camera

_VIDEO_SUFFIXES = {".mp4", ".m4v", ".mkv", ".mov", ".avi", ".webm", ".ts", ".mpg", ".h264", ".wmv"}
_STREAM_OPTIONS = {
    "rtsp_transport": "tcp",
    "allowed_media_types": "video",
    "analyzeduration": "200000",  # Microseconds. The default would delay the first frame.
    "fpsprobesize": "0",
    "protocol_whitelist": "rtsp,rtsps,rtp,udp,tcp,tls,http,https,crypto",
}
_TIMEOUT_SECONDS = 5
_MOST_LAG_SECONDS = 3
# Before version 19, PyAV refuses a video whose title is not UTF-8.
_LENIENT_METADATA: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
)

log = logging.getLogger(__name__)


class SourceError(FedfireError):
    """The message says why there is no frame."""


class AccessDeniedError(SourceError):
    """The camera refuses the user or the password."""


def recorded_frames(path: Path, camera: Camera) -> Iterator[Frame]:
    """Every image, and videos at the camera's rate, in the order of their names."""
    found = False
    for file in _media_in(path) if path.is_dir() else [path]:
        try:
            for frame in _frames_in(file, camera):
                found = True
                yield frame
        except (SourceError, UnreadableImageError) as error:
            if file == path:
                raise SourceError(getattr(error, "reason", str(error))) from None
            log.warning("Skipped %r: %s.", str(file), getattr(error, "reason", error))
    if not found:
        raise SourceError("it holds no frames")


def live_frames(camera: Camera) -> Iterator[Frame]:
    """As they come, until the other end stops."""
    if camera.path and camera.follow:
        yield from _new_images(camera.path, camera.rate)
        return
    kind, options = ("v4l2", {}) if camera.path else (None, _STREAM_OPTIONS)
    address = camera.source.get_secret_value()
    if address.startswith("http") and is_image_name(address):
        address += "#"  # FFmpeg would go by the suffix, and then need a length that cameras omit.
    with _opened(address, kind, options) as container:
        yield from video_frames(_in_real_time(container), None, with_thumbnails=camera.close_up)


def _frames_in(file: Path, camera: Camera) -> Iterator[Frame]:
    if is_image_name(file.name):
        yield still_frame(file)
        return
    with _opened(str(file.absolute()), None, {}) as container:
        due, period = -math.inf, 1 / camera.rate
        for frame in video_frames(_pictures(container), file, with_thumbnails=camera.close_up):
            if is_due(frame.seconds or 0, due, period):
                due = next_due(frame.seconds or 0, due, period)
                yield frame


@contextmanager
def _opened(address: str, kind: str | None, options: dict[str, str]) -> Iterator[InputContainer]:
    try:
        with av.open(
            address, "r", kind, dict(options), timeout=_TIMEOUT_SECONDS, **_LENIENT_METADATA
        ) as container:
            yield container
    except av.ExitError:
        raise SourceError("it does not answer") from None
    except (av.HTTPUnauthorizedError, av.HTTPForbiddenError) as error:
        raise AccessDeniedError(str(error.strerror).lower()) from None
    except av.FFmpegError as error:
        raise SourceError(str(error.strerror).lower()) from None


def _pictures(container: InputContainer) -> Iterator[tuple[av.VideoFrame, float]]:
    if not container.streams.video:
        raise SourceError("it has no video")
    stream, count = container.streams.video[0], 0
    stream.codec_context.thread_count = 1
    for packet in container.demux(stream):
        with suppress(av.InvalidDataError):  # A damaged packet costs only its own frame.
            for picture in packet.decode():
                untimed = picture.pts is None
                yield picture, count / float(stream.guessed_rate or 25) if untimed else picture.time
                count += 1


def _in_real_time(container: InputContainer) -> Iterator[tuple[av.VideoFrame, float]]:
    kind, least_delay = container.format.name, math.inf
    for picture, seconds in _pictures(container):
        delay = time.monotonic() - seconds
        if kind == "rtsp":
            least_delay = min(least_delay, delay)
            if delay > least_delay + _MOST_LAG_SECONDS:  # Connecting again drops the backlog.
                raise SourceError("its frames come late")
        elif kind == "hls" or container.duration:  # These come in bursts, so play them.
            if abs(least_delay - delay) > _MOST_LAG_SECONDS:
                least_delay = delay
            time.sleep(max(0, least_delay - delay))
        else:
            seconds = time.monotonic()  # Motion JPEG has no times of its own.
        yield picture, seconds


def _new_images(folder: Path, rate: float) -> Iterator[Frame]:
    def newest() -> tuple[int, Path]:
        images = (path for path in walk(folder) if is_image_name(path.name))
        return max(((path.stat().st_mtime_ns, path) for path in images), default=(0, folder))

    try:
        seen = newest()
        while True:
            time.sleep(0.5 / rate)
            # A file may be half written, or deleted meanwhile.
            with suppress(UnreadableImageError, FileNotFoundError):
                if (latest := newest()) != seen and latest[0] >= seen[0]:
                    frame, seen = still_frame(latest[1]), latest
                    yield frame
    except OSError as error:
        raise SourceError(str(error.strerror).lower()) from None


def _media_in(folder: Path) -> list[Path]:
    def counting(path: Path) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))

    files = walk(folder)
    media = (f for f in files if is_image_name(f.name) or f.suffix.lower() in _VIDEO_SUFFIXES)
    return sorted(media, key=counting)
