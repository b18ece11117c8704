"""Turns the pictures around an incident into a video that every browser plays."""

import io
from collections.abc import Sequence
from fractions import Fraction

import av
from PIL import Image

from fedfire.console.live import Picture
from fedfire.watch.pictures.annotation import draw_box

_TICKS = 1000  # A second.
_OPTIONS = {"preset": "ultrafast", "crf": "27", "threads": "1", "bf": "0"}


def encode_clip(pictures: Sequence[Picture]) -> bytes:
    """H.264 in MP4, in real time, with a box wherever a frame reached the threshold."""
    width, height = (max(2, side // 2 * 2) for side in _opened(pictures[-1]).size)
    with av.open(content := io.BytesIO(), "w", "mp4") as video:
        stream = video.add_stream("h264", options=_OPTIONS)
        stream.width, stream.height, stream.pix_fmt = width, height, "yuv420p"
        stream.codec_context.time_base = Fraction(1, _TICKS)
        tick = -1
        for picture in pictures:
            image = _opened(picture).resize((width, height))
            if picture.box:
                draw_box(image, picture.box)
            frame = av.VideoFrame.from_image(image)  # type: ignore[no-untyped-call]
            frame.pts = tick = max(tick + 1, round((picture.time - pictures[0].time) * _TICKS))
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    return content.getvalue()


def _opened(picture: Picture) -> Image.Image:
    return Image.open(io.BytesIO(picture.jpeg))
