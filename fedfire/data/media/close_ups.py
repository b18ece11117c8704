"""The close-up of a place in a frame, which a watch verifies and a site trains on."""

from typing import TypeAlias

from PIL import Image

Corners: TypeAlias = tuple[float, float, float, float]  # Left, top, right, bottom; as shares.

MIN_PIXELS = 40
_MIN_VIEW, _LARGEST_VIEW = 0.22, 0.8  # Shares of the frame's shorter side.
_CONTEXT = 2  # A close-up's side, in those of what it is about.


def close_up_side(box: Corners, width: int, height: int) -> int | None:
    """In pixels. None if the box is too large for a close-up, or the frame too small."""
    left, top, right, bottom = box
    extent, shorter = max((right - left) * width, (bottom - top) * height), min(width, height)
    if extent > _LARGEST_VIEW * shorter or shorter < MIN_PIXELS:
        return None
    return min(round(max(_CONTEXT * extent, _MIN_VIEW * shorter, MIN_PIXELS)), shorter)


def close_up(frame: Image.Image, box: Corners) -> Image.Image | None:
    if not (side := close_up_side(box, *frame.size)):
        return None
    left, top = (
        min(max(round((box[axis] + box[axis + 2]) / 2 * length) - side // 2, 0), length - side)
        for axis, length in enumerate(frame.size)
    )
    return frame.crop((left, top, left + side, top + side))
