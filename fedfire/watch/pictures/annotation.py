"""Marks an alarm's frame for the person who has to judge it at a glance."""

import unicodedata

from PIL import Image, ImageDraw, ImageFont

from fedfire.core.arrays import Pixels
from fedfire.watch.alarms.events import Event

_BOX_COLOUR = (0, 255, 255)  # The opposite of a flame's.
_MIN_FONT_SIZE = 9


def annotated(pixels: Pixels, event: Event) -> Image.Image:
    """A copy of the frame with the alarm's box, its camera and its local time."""
    image = Image.fromarray(pixels).copy()
    _draw_caption(image, event)
    if event.box:
        draw_box(image, event.box)
    return image


def draw_box(image: Image.Image, box: tuple[float, float, float, float]) -> None:
    """Around the box where there is room, since a line on it would hide a small flame."""
    line_width = max(2, min(image.size) // 160)
    gap = 2 * line_width + 1
    left, top, right, bottom = box
    corners = [
        _inside(left * image.width - gap, image.width),
        _inside(top * image.height - gap, image.height),
        _inside(right * image.width + gap, image.width),
        _inside(bottom * image.height + gap, image.height),
    ]
    draw = ImageDraw.Draw(image)
    draw.rectangle(corners, outline="black", width=line_width + 1)
    draw.rectangle(corners, outline=_BOX_COLOUR, width=line_width)


def _draw_caption(image: Image.Image, event: Event) -> None:
    """At the top or the bottom, whichever is further from the flames."""
    caption = _caption(event)
    font_size = max(_MIN_FONT_SIZE, min(image.size) // 26)
    font = ImageFont.load_default(font_size)
    margin = font_size // 3

    draw = ImageDraw.Draw(image)
    _, _, right, bottom = draw.multiline_textbbox((margin, margin), caption, font)
    is_box_high = event.box is not None and event.box[1] < 1 - event.box[3]
    top = image.height - bottom - margin if is_box_high else 0
    draw.rectangle((0, top, right + margin, top + bottom + margin), "black")
    draw.multiline_text((margin, top + margin), caption, "white", font)


def _caption(event: Event) -> str:
    when = f"{event.time.astimezone():%Y-%m-%d %H:%M:%S %Z}"
    if event.seconds is not None:
        when = f"at {event.seconds:.1f} s"
    # Pillow's own font has no accents.
    camera = "".join(
        letter
        for letter in unicodedata.normalize("NFKD", event.camera or "")
        if letter.isprintable() and not unicodedata.combining(letter)
    )
    return f"{(event.hazard or event.event).upper()}  {camera}\n{when}"


def _inside(position: float, length: int) -> float:
    return min(max(position, 0), length - 1)
