"""Opens and decodes video with FFmpeg."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

import av
from av.container import InputContainer

from fedfire.core.errors import FedfireError

TimedPictures: TypeAlias = Iterator[tuple[av.VideoFrame, float]]

# Before version 19, PyAV refuses a video whose title is not UTF-8.
_LENIENT_METADATA: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
)


class SourceError(FedfireError):
    """A camera or a video that gives no frame. The message says why."""


class RefusedError(SourceError):
    """A camera's refusal. It may ban an address that keeps asking."""


class BacklogError(SourceError):
    """A stream whose frames come faster than this machine decodes them."""


@contextmanager
def opened(
    address: str, kind: str | None, options: Mapping[str, str], timeout: float | None = None
) -> Iterator[InputContainer]:
    try:
        with av.open(
            address, "r", kind, dict(options), timeout=timeout, **_LENIENT_METADATA
        ) as container:
            yield container
    except av.ExitError:
        raise SourceError("it does not answer") from None
    except (av.HTTPUnauthorizedError, av.HTTPForbiddenError) as error:
        raise RefusedError(str(error.strerror).lower()) from None
    except av.FFmpegError as error:
        raise SourceError(str(error.strerror).lower()) from None


def decoded(
    container: InputContainer,
    on_damage: Callable[[], None] = lambda: None,
    read: "Callable[[Iterator[av.Packet[Any]]], Iterator[av.Packet[Any]]]" = iter,
) -> TimedPictures:
    """The first video's pictures with their seconds. Its packets pass through ``read``."""
    if not container.streams.video:
        raise SourceError("it has no video")
    stream = container.streams.video[0]
    if not stream.codec_context:
        raise SourceError("its video is in an unknown format")
    stream.codec_context.thread_count = 1

    count = 0
    for packet in read(container.demux(stream)):
        try:
            pictures = packet.decode()
        except av.InvalidDataError:  # A damaged packet costs only its own frame.
            on_damage()
            continue
        for picture in pictures:
            if picture.pts is None:
                yield picture, count / float(stream.guessed_rate or 25)
            else:
                yield picture, picture.time
            count += 1
