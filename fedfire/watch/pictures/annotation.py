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
    draw, (width, height) = ImageDraw.Draw(image), image.size
    when = f"{event.time.astimezone():%Y-%m-%d %H:%M:%S %Z}"
    if event.seconds is not None:
        when = f"at {event.seconds:.1f} s"
    # Pillow's own font has no accents.
    camera = "".join(
        letter
        for letter in unicodedata.normalize("NFKD", event.camera or "")
        if letter.isprintable() and not unicodedata.combining(letter)
    )
    caption = f"{(event.hazard or event.event).upper()}  {camera}\n{when}"
    size = max(_MIN_FONT_SIZE, min(width, height) // 26)
    font, margin = ImageFont.load_default(size), size // 3
    _, _, right, bottom = draw.multiline_textbbox((margin, margin), caption, font)
    is_box_high = event.box is not None and event.box[1] < 1 - event.box[3]
    top = height - bottom - margin if is_box_high else 0  # Away from the flames.
    draw.rectangle((0, top, right + margin, top + bottom + margin), "black")
    draw.multiline_text((margin, top + margin), caption, "white", font)
    if event.box:
        draw_box(image, event.box)
    return image


def draw_box(image: Image.Image, box: tuple[float, float, float, float]) -> None:
    """Around the box where there is room, since a line on it would hide a small flame."""
    draw, line = ImageDraw.Draw(image), max(2, min(image.size) // 160)
    corners = [
        min(max(share * side + outwards * (2 * line + 1), 0), side - 1)
        for share, side, outwards in zip(box, image.size * 2, (-1, -1, 1, 1), strict=True)
    ]
    draw.rectangle(corners, outline="black", width=line + 1)
    draw.rectangle(corners, outline=_BOX_COLOUR, width=line)
