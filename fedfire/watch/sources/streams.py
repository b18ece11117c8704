"""Pictures from RTSP, HLS, other streams that FFmpeg plays, and V4L2 devices."""

import math
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from typing import Any, TypeVar, cast

import av

from fedfire.data.media.images import is_image_name
from fedfire.data.media.video import BacklogError, TimedPictures, decoded, opened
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
    if camera.path:
        return _device_pictures(camera, on_damage)
    return _network_pictures(camera, on_damage)


def _network_pictures(camera: Camera, on_damage: Callable[[], None]) -> TimedPictures:
    address = camera.source.get_secret_value()
    if address.startswith("http") and is_image_name(address):
        address += "#"  # FFmpeg would go by the suffix, and then need a length that cameras omit.
    clock = RtspClock()
    with opened(address, None, ffmpeg_options(camera), camera.timeout) as container:
        pictures = decoded(container, on_damage, clock.timing)
        if container.format.name == "rtsp":
            for picture, stamp in pictures:
                yield picture, clock.seconds(stamp)
        elif container.format.name == "hls" or container.duration:
            yield from _played(pictures)
        else:
            for picture, _ in pictures:
                yield picture, time.monotonic()


def _device_pictures(camera: Camera, on_damage: Callable[[], None]) -> TimedPictures:
    """Pictures that outlast their device.

    A device's packet is the driver's own buffer, which FFmpeg unmaps when the device is closed. A
    picture in a raw format, such as YUYV, shares its packet's memory. So only copies are decoded,
    and the demuxer gives its last packet back before the device closes.
    """
    address = camera.source.get_secret_value()
    options = ffmpeg_options(camera)
    with opened(address, "v4l2", options, camera.timeout) as container, ExitStack() as demuxing:

        def copies(lent: "Iterator[av.Packet[Any]]") -> "Iterator[av.Packet[Any]]":
            demuxing.enter_context(closing(cast("Generator[object]", lent)))
            return map(_copy_of, lent)

        for picture, _ in decoded(container, on_damage, copies):
            yield picture, time.monotonic()


def _copy_of(packet: "av.Packet[Any]") -> "av.Packet[Any]":
    copy: av.Packet[Any] = av.Packet(packet.size)
    if packet.size:  # An empty one only flushes the decoder.
        copy.update(bytes(packet))
    copy.stream = packet.stream
    copy.time_base = packet.time_base
    copy.pts = packet.pts
    copy.dts = packet.dts
    copy.is_keyframe = packet.is_keyframe
    copy.is_corrupt = packet.is_corrupt
    return copy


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
    """The clock of an RTSP stream. It tells a backlog from time stamps that are wrong.

    Both make frames seem ever later, but with a backlog the next packet is always there already.
    """

    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self._now = now
        self._trusts_stamps = True
        self._first_delay = math.inf
        self._min_delay = math.inf
        self._on_time_at = 0.0
        self._waited = 0.0  # For packets, since it was last on time.

    def timing(self, packets: Iterator[Packet]) -> Iterator[Packet]:
        """The same packets. It notes how long each was waited for."""
        asked_at = self._now()
        for packet in packets:
            self._waited += self._now() - asked_at
            yield packet
            asked_at = self._now()

    def seconds(self, stamp: float) -> float:
        """When the frame was taken. Raises if only connecting again would drop a backlog."""
        now = self._now()
        delay = now - stamp
        if self._first_delay == math.inf:
            self._first_delay = delay
        self._min_delay = min(self._min_delay, delay)

        if delay > self._min_delay + _MAX_LAG_SECONDS:
            if self._waited < (now - self._on_time_at) / 2:
                raise BacklogError("its frames come late")
            self._min_delay = delay
        if delay < self._min_delay + _MAX_LAG_SECONDS / 10:
            self._on_time_at = now
            self._waited = 0

        if abs(delay - self._first_delay) > _MAX_LAG_SECONDS:
            self._trusts_stamps = False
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
