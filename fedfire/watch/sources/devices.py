"""Packets from a V4L2 device, such as a USB camera."""

import time
from collections.abc import Callable, Generator
from contextlib import closing
from typing import cast

import av

from fedfire.data.media.video import Decoder, Packet, opened, video_stream
from fedfire.watch.settings import Camera
from fedfire.watch.sources.packets import LivePacket, LivePackets


def device_packets(camera: Camera, on_damage: Callable[[], None]) -> LivePackets:
    """Packets that outlast their device.

    A device's packet is the driver's own buffer, which FFmpeg unmaps when the device is closed. A
    picture in a raw format, such as YUYV, shares its packet's memory. So only copies are handed
    on, and the demuxer gives its last packet back before the device closes.
    """
    address = camera.source.get_secret_value()
    with opened(address, "v4l2", device_options(camera), camera.timeout) as container:
        stream = video_stream(container)
        decoder = Decoder.of(stream, on_damage)
        with closing(cast("Generator[Packet]", container.demux(stream))) as lent:
            for packet in map(_copy_of, lent):
                if packet.size:
                    yield LivePacket(packet, decoder, time.monotonic())


def device_options(camera: Camera) -> dict[str, str]:
    asked = {
        "input_format": camera.input_format,
        "video_size": camera.video_size,
        "framerate": camera.frame_rate,
    }
    return {name: str(value) for name, value in asked.items() if value}


def _copy_of(packet: Packet) -> Packet:
    copy: Packet = av.Packet(packet.size)
    if packet.size:
        copy.update(bytes(packet))
    copy.is_keyframe = packet.is_keyframe
    copy.is_corrupt = packet.is_corrupt
    return copy
