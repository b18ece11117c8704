"""Frames from video files, images, and folders of them."""

import logging
from collections.abc import Iterator
from pathlib import Path

from fedfire.core.formatting import natural_order
from fedfire.data.media.beat import Beat
from fedfire.data.media.images import UnreadableImageError, has_video_suffix, is_image_name, walk
from fedfire.data.media.video import SourceError, TimedPictures, decoded, opened
from fedfire.watch.settings import Camera
from fedfire.watch.sources.frames import Frame, FrameMaker, still_frame

# Left to itself, FFmpeg also plays text files and follows playlists.
_VIDEO_FORMATS = (
    "mov,matroska,avi,asf,flv,dhav,mpegts,mpeg,mpegvideo,h264,hevc,m4v,mjpeg,mpjpeg,mxf,ogg,ivf,"
    "obu,nut,rm,dv,wtv,yuv4mpegpipe"
)

log = logging.getLogger(__name__)


def recorded_frames(path: Path, camera: Camera) -> Iterator[Frame]:
    """Every image, and videos at the camera's rate, in the order of their names."""
    has_frames = False
    for file in media_in(path) if path.is_dir() else [path]:
        try:
            for frame in frames_in(file, camera):
                has_frames = True
                yield frame
        except SourceError as error:
            if file == path:
                raise
            log.warning("Skipped %r: %s.", str(file), error)
    if not has_frames:
        raise SourceError("it holds no frames")


def frames_in(file: Path, camera: Camera) -> Iterator[Frame]:
    try:
        if is_image_name(file.name):
            yield still_frame(file)
        else:
            yield from sampled(pictures_in(file), file, camera)
    except UnreadableImageError as error:
        raise SourceError(error.reason) from None
    except SourceError:
        raise
    except Exception as error:  # noqa: BLE001
        # Decoders raise all kinds of errors, and one odd file must not cost the others.
        raise SourceError(f"it cannot be read ({type(error).__name__})") from None


def pictures_in(video: Path) -> TimedPictures:
    with opened(str(video.absolute()), None, {}) as container:
        yield from decoded(container)


def sampled(pictures: TimedPictures, file: Path | None, camera: Camera) -> Iterator[Frame]:
    """The frames that a watch would score."""
    maker = FrameMaker(file, with_motion=camera.close_up)
    beat = Beat(1 / camera.rate)
    for picture, seconds in pictures:
        frame = maker.frame(picture, seconds)
        if beat.take(seconds):
            yield frame


def media_in(folder: Path) -> Iterator[Path]:
    """Its images and videos, with 2 before 10. A named pipe would block, and is left out."""
    for file in sorted(walk(folder), key=natural_order):
        if file.is_file() and (is_image_name(file.name) or is_video(file)):
            yield file


def is_video(file: Path) -> bool:
    """By its suffix, or else by its content."""
    if has_video_suffix(file):
        return True
    if is_image_name(file.name) or not file.is_file():
        return False
    try:
        with opened(str(file.absolute()), None, {"format_whitelist": _VIDEO_FORMATS}) as container:
            return next(decoded(container), None) is not None
    except SourceError:
        return False
