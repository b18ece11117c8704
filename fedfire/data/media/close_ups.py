"""The close-up of a place in a frame, which a watch verifies and a site trains on."""

from typing import TypeAlias

from PIL import Image

from fedfire.data.media.box import Box, start_of_side

Corners: TypeAlias = tuple[float, float, float, float]  # Left, top, right, bottom; as shares.

MIN_PIXELS = 40
_MIN_VIEW = 0.15  # Of the frame's shorter side.
_MAX_VIEW = 0.8
_CONTEXT = 2  # A close-up's side, in those of what it is about.


def close_up_side(box: Corners, width: int, height: int) -> int | None:
    """In pixels. None if the box is too large for a close-up, or the frame too small."""
    left, top, right, bottom = box
    extent = max((right - left) * width, (bottom - top) * height)
    shorter = min(width, height)
    if extent > _MAX_VIEW * shorter or shorter < MIN_PIXELS:
        return None
    return min(round(max(_CONTEXT * extent, _MIN_VIEW * shorter, MIN_PIXELS)), shorter)


def close_up(frame: Image.Image, box: Corners) -> Image.Image | None:
    side = close_up_side(box, *frame.size)
    if not side:
        return None
    x, y = Box(*box).centre
    left = start_of_side(x, side, frame.width)
    top = start_of_side(y, side, frame.height)
    return frame.crop((left, top, left + side, top + side))
