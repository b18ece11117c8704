"""Pictures from RTSP, HLS, other streams that FFmpeg plays, and V4L2 devices."""

import math
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from fedfire.data.media.decoding import BacklogError, TimedPictures, decoded, opened
from fedfire.data.media.images import is_image_name
from fedfire.watch.settings import Camera

Packet = TypeVar("Packet")

_STREAM_OPTIONS = {
    "rtsp_transport": "tcp",
    "allowed_media_types": "video",
    "analyzeduration": "200000",  # Microseconds. The default would delay the first frame.
    "fpsprobesize": "0",
    "protocol_whitelist": "rtsp,rtsps,rtp,udp,tcp,tls,http,https,crypto",
}
_MAX_LAG_SECONDS = 3


def stream_pictures(camera: Camera, on_damage: Callable[[], None]) -> TimedPictures:
    """As they come, until the other end stops."""
    address = camera.source.get_secret_value()
    if address.startswith("http") and is_image_name(address):
        address += "#"  # FFmpeg would go by the suffix, and then need a length that cameras omit.
    kind, clock = "v4l2" if camera.path else None, RtspClock()
    with opened(address, kind, ffmpeg_options(camera), camera.timeout) as container:
        pictures = decoded(container, on_damage, clock.timing)
        if container.format.name == "rtsp":
            yield from ((picture, clock.seconds(stamp)) for picture, stamp in pictures)
        elif container.format.name == "hls" or container.duration:
            yield from _played(pictures)
        else:
            yield from ((picture, time.monotonic()) for picture, _ in pictures)


def ffmpeg_options(camera: Camera) -> dict[str, str]:
    if camera.path:
        asked = {
            "input_format": camera.input_format,
            "video_size": camera.video_size,
            "framerate": camera.frame_rate,
        }
        return {name: str(value) for name, value in asked.items() if value}
    # Both are spelt out, since FFmpeg's default differs between versions.
    if camera.authority:
        return _STREAM_OPTIONS | {"tls_verify": "1", "ca_file": str(camera.authority)}
    return _STREAM_OPTIONS | {"tls_verify": "0"}


class RtspClock:
    """Tells a backlog from a camera whose time stamps are wrong.

    Both make frames seem ever later, but with a backlog the next packet is always there already.
    """

    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self._now, self._trusts_stamps = now, True
        self._first_delay = self._least_delay = math.inf
        self._on_time_at = self._waited = 0.0

    def timing(self, packets: Iterator[Packet]) -> Iterator[Packet]:
        asked_at = self._now()
        for packet in packets:
            self._waited += self._now() - asked_at
            yield packet
            asked_at = self._now()

    def seconds(self, stamp: float) -> float:
        """When the frame was taken. Raises if only connecting again would drop a backlog."""
        delay = (now := self._now()) - stamp
        if self._first_delay == math.inf:
            self._first_delay = delay
        self._least_delay = min(self._least_delay, delay)
        if delay > self._least_delay + _MAX_LAG_SECONDS:
            if self._waited < (now - self._on_time_at) / 2:
                raise BacklogError("its frames come late")
            self._least_delay = delay
        if delay < self._least_delay + _MAX_LAG_SECONDS / 10:
            self._on_time_at, self._waited = now, 0
        self._trusts_stamps &= abs(delay - self._first_delay) <= _MAX_LAG_SECONDS
        return stamp if self._trusts_stamps else now


def _played(pictures: TimedPictures) -> TimedPictures:
    """Pictures that come in bursts, at their own pace."""
    usual_delay = math.inf
    for picture, seconds in pictures:
        delay = time.monotonic() - seconds
        if abs(usual_delay - delay) > _MAX_LAG_SECONDS:
            usual_delay = delay
        time.sleep(max(0, usual_delay - delay))
        yield picture, seconds
