"""Packets from RTSP, RTMP, HLS and the other streams that FFmpeg plays."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import av
from av.container import InputContainer

from fedfire.data.media.images import is_image_name
from fedfire.data.media.video import (
    WITHOUT_DECODING,
    BacklogError,
    Decoder,
    NoVideoError,
    Packet,
    RefusedError,
    SourceError,
    opened,
    video_stream,
)
from fedfire.watch.settings import Camera
from fedfire.watch.sources.certificates import KnownCertificates, camera_tls
from fedfire.watch.sources.packets import LivePacket, LivePackets
from fedfire.watch.sources.rtsp_relay import relay_to

Anything = TypeVar("Anything")

_STREAM_OPTIONS = {
    "allowed_media_types": "video",
    "analyzeduration": "200000",  # Microseconds. The default would delay the first frame.
    "fpsprobesize": "0",
    "protocol_whitelist": "rtsp,rtmp,rtp,udp,tcp,tls,http,https,crypto",
    "tls_verify": "0",  # For where a plain address leads to TLS. FFmpeg's default varies.
}
_MAX_LAG_SECONDS = 3
_KEY_FRAME_SECONDS = 30
# How FFmpeg reports a camera that declines TCP, or answers it with UDP.
_SIGNS_OF_UDP = ("protocol not supported", "invalid data", "4xx", "400")


@dataclass(frozen=True)
class _Way:
    """One way to ask for a stream. With ``waits_for_video``, sound may come long before it."""

    is_relayed: bool = False
    over_udp: bool = False
    waits_for_video: bool = False


class StreamCamera:
    """A camera that FFmpeg plays. If the usual way to ask fails, the error suggests the next.

    ``io_open`` fetches what FFmpeg would otherwise fetch itself.
    """

    def __init__(
        self,
        camera: Camera,
        on_damage: Callable[[], None],
        certificates: KnownCertificates,
        io_open: Callable[..., Any] | None = None,
    ) -> None:
        self._camera = camera
        self._on_damage = on_damage
        self._certificates = certificates
        self._io_open = io_open
        self._usual_way = _Way(is_relayed=camera.address.scheme == "rtsps")

    def packets(self, moved_to: str | None = None) -> LivePackets:
        """Those of one connection, as they come."""
        address = moved_to or self._camera.source.get_secret_value()
        way = self._usual_way
        while True:
            with ExitStack() as stack:
                try:
                    container = self._connect(address, way, stack)
                except SourceError as error:
                    other_way = self._other_way(way, error)
                    if not other_way:
                        self._usual_way = _Way(is_relayed=self._camera.address.scheme == "rtsps")
                        raise
                    way = other_way
                    continue
                # Only the relay is remembered, since a camera may count the refusal before it.
                self._usual_way = _Way(is_relayed=way.is_relayed)
                yield from self._packets_of(container, way)
                return

    def _other_way(self, way: _Way, error: SourceError) -> _Way | None:
        if self._camera.address.scheme == "rtsp":
            if way.is_relayed or way.over_udp:
                return None
            if isinstance(error, RefusedError):
                return _Way(is_relayed=True) if self._camera.address.username else None
            if any(sign in str(error) for sign in _SIGNS_OF_UDP):
                return _Way(over_udp=True)
        elif isinstance(error, NoVideoError) and not way.waits_for_video:
            return replace(way, waits_for_video=True)
        return None

    def _connect(self, address: str, way: _Way, stack: ExitStack) -> InputContainer:
        camera = self._camera
        options = _STREAM_OPTIONS | {"rtsp_transport": "udp" if way.over_udp else "tcp"}
        opening_seconds = camera.timeout
        if way.is_relayed:
            is_secure = camera.address.scheme == "rtsps"
            tls = camera_tls(camera, self._certificates) if is_secure else None
            address = relay_to(camera.address, tls, camera.timeout)
        elif address.startswith("http") and is_image_name(address):
            address += "#"  # FFmpeg would go by the suffix, and need a length that cameras omit.
        if self._io_open:
            options |= {"http_persistent": "0", "http_multiple": "0"}
        if way.waits_for_video:  # Only a decoded picture ends that wait early.
            options |= dict.fromkeys(WITHOUT_DECODING, "")
            options["analyzeduration"] = str(_KEY_FRAME_SECONDS * 10**6)
            opening_seconds += _KEY_FRAME_SECONDS

        timeouts = (opening_seconds, camera.timeout)
        container = stack.enter_context(opened(address, None, options, timeouts, self._io_open))
        video_stream(container)
        return container

    def _packets_of(self, container: InputContainer, way: _Way) -> LivePackets:
        stream = video_stream(container)
        decoder = Decoder.of(stream, self._on_damage)
        packets = _video_packets(container, stream, self._camera.timeout)
        if container.format.name == "rtsp":
            clock = RtspClock()
            for packet in clock.timing(packets):
                stamp = _stamp_of(packet)
                is_true = stamp is None or clock.believes(stamp)
                yield LivePacket(packet, decoder, time.monotonic(), is_true, way.over_udp)
        elif container.format.name == "hls" or container.duration:
            for packet in _played(packets):
                yield LivePacket(packet, decoder, time.monotonic(), has_true_stamp=True)
        else:
            for packet in packets:
                yield LivePacket(packet, decoder, time.monotonic())


class RtspClock:
    """The clock of an RTSP stream. It tells a backlog from time stamps that are wrong.

    Both make frames seem ever later, but with a backlog the next packet is always there already.
    A backlog may last a moment, as when a camera wakes: a new connection would lose more.
    """

    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self._now = now
        self._trusts_stamps = True
        self._first_delay = math.inf
        self._min_delay = math.inf
        self._on_time_at = 0.0
        self._behind_since = math.inf
        self._waited = 0.0  # For packets, since it was last on time.

    def timing(self, packets: Iterator[Anything]) -> Iterator[Anything]:
        """The same packets. It notes how long each was waited for."""
        asked_at = self._now()
        for packet in packets:
            self._waited += self._now() - asked_at
            yield packet
            asked_at = self._now()

    def believes(self, stamp: float) -> bool:
        """Whether stamps tell when frames were taken. Raises if a backlog must be dropped."""
        now = self._now()
        delay = now - stamp
        if self._first_delay == math.inf:
            self._first_delay = delay
        self._min_delay = min(self._min_delay, delay)

        if delay <= self._min_delay + _MAX_LAG_SECONDS:
            self._behind_since = math.inf
        elif self._waited >= (now - self._on_time_at) / 2:
            self._min_delay = delay
        else:
            self._behind_since = min(self._behind_since, now)
            if now - self._behind_since > _MAX_LAG_SECONDS:
                raise BacklogError("its frames come late")
        if delay < self._min_delay + _MAX_LAG_SECONDS / 10:
            self._on_time_at = now
            self._waited = 0

        if abs(self._min_delay - self._first_delay) > _MAX_LAG_SECONDS:
            self._trusts_stamps = False
        return self._trusts_stamps


def _video_packets(
    container: InputContainer, stream: av.VideoStream, timeout: float
) -> Iterator[Packet]:
    """The last is empty. Sound that goes on would keep FFmpeg from noticing that video has not."""
    index = stream.index
    deadline = time.monotonic() + max(timeout, _KEY_FRAME_SECONDS)
    for packet in container.demux():
        if packet.stream.index == index:
            yield packet
            deadline = time.monotonic() + timeout
        elif time.monotonic() > deadline:
            raise SourceError("it sends sound, but no video")


def _stamp_of(packet: Packet) -> float | None:
    ticks = packet.pts if packet.dts is None else packet.dts
    return None if ticks is None or not packet.time_base else ticks * float(packet.time_base)


def _played(packets: Iterator[Packet]) -> Iterator[Packet]:
    """Packets that come in bursts, at their own pace."""
    usual_delay = math.inf
    for packet in packets:
        stamp = _stamp_of(packet)
        if stamp is not None:
            delay = time.monotonic() - stamp
            if abs(usual_delay - delay) > _MAX_LAG_SECONDS:
                usual_delay = delay
            time.sleep(max(0, usual_delay - delay))
        yield packet
