"""What a live camera sends, before it is decoded."""

from collections.abc import Generator
from typing import NamedTuple, TypeAlias

import av

from fedfire.data.media.video import Decoder, Packet, TimedPictures


class LivePacket(NamedTuple):
    """One frame's bytes, the decoder of its connection, and the monotonic time at which it came.

    It ``has_true_stamp`` if the camera's own clock can be believed. It ``may_be_lossy`` over UDP.
    """

    packet: Packet
    decoder: Decoder
    arrived_at: float
    has_true_stamp: bool = False
    may_be_lossy: bool = False

    @property
    def seconds(self) -> float:
        """When its frame was taken."""
        packet = self.packet
        if self.has_true_stamp and packet.pts is not None and packet.time_base:
            return packet.pts * float(packet.time_base)
        return self.arrived_at

    @property
    def content_bytes(self) -> int:
        """Its size without the filler that keeps a bit rate constant."""
        return len(bytes(self.packet).rstrip(b"\x00\x80\xff"))

    @property
    def stands_alone(self) -> bool:
        """Whether every frame of its stream is a whole picture, as in Motion JPEG."""
        return self.decoder.context.name in ("mjpeg", "rawvideo")

    @property
    def is_key(self) -> bool:
        return self.stands_alone or self.packet.is_keyframe

    def pictures(self) -> TimedPictures:
        """Decodes it. A decoder that puts frames in order gives an earlier packet's."""
        for picture in self.decoder.decode(self.packet):
            yield picture, self.seconds_of(picture)

    def seconds_of(self, picture: av.VideoFrame) -> float:
        if self.has_true_stamp and picture.pts is not None and picture.time_base:
            return picture.time
        return self.arrived_at


LivePackets: TypeAlias = Generator[LivePacket, None, None]
