"""A drill as a picture: in each part of the frame, the smallest flame that was found."""

from collections.abc import Sequence
from itertools import product

from PIL import Image, ImageDraw, ImageFont

from fedfire.arrays import Pixels
from fedfire.watch.measure.drill import GRID, Drill
from fedfire.watch.measure.flames import Flame, laid_in

_WIDTH, _FONT_SIZE, _MARGIN = 960, 20, 8
_SMALLEST, _LARGER, _NONE = "#1b7837", "#8a6100", "#b2182b"


def drill_map(drill: Drill, scene: Pixels, flame: Flame, title: str) -> Image.Image:
    """Where none was found, it shows the largest that was tried."""
    places = list(product(range(GRID), repeat=2))
    for column, row in places:
        tried = (own for own in drill.trials if (own.column, own.row) == (column, row))
        shown = drill.smallest(column, row) or max(tried, key=lambda own: own.size)
        scene = laid_in(scene, flame, 0, shown.box)
    height = round(_WIDTH * scene.shape[0] / scene.shape[1])
    lines = [title, "The smallest flame that raised an alarm, as a share of the picture's height."]
    if drill.false_alarm is not None:
        lines.append("This footage raises an alarm without any flame, too.")
    top = len(lines) * (_FONT_SIZE + _MARGIN) + _MARGIN
    sheet = Image.new("RGB", (_WIDTH, top + height), "white")
    sheet.paste(Image.fromarray(scene).resize((_WIDTH, height)), (0, top))
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(_FONT_SIZE)
    draw.multiline_text((_MARGIN, _MARGIN), "\n".join(lines), "black", font, spacing=_MARGIN)
    least = min(own.size for own in drill.trials)
    for column, row in places:
        x, y = column * _WIDTH / GRID, top + row * height / GRID
        draw.rectangle((x, y, x + _WIDTH / GRID, y + height / GRID), outline="white")
        found = drill.smallest(column, row)
        colour = _NONE if not found else _SMALLEST if found.size == least else _LARGER
        text = verdict(drill, column, row)
        _, _, right, bottom = draw.textbbox((x + _MARGIN, y + _MARGIN / 2), text, font)
        draw.rectangle((x, y, right + _MARGIN, bottom + _MARGIN), colour)
        draw.text((x + _MARGIN, y + _MARGIN / 2), text, "white", font)
    return sheet


def verdict(drill: Drill, column: int, row: int) -> str:
    found = drill.smallest(column, row)
    return f"{100 * found.size:g}% after {found.delay:.1f} s" if found else "none found"


def stacked(sheets: Sequence[Image.Image]) -> Image.Image:
    page, top = Image.new("RGB", (_WIDTH, sum(sheet.height for sheet in sheets))), 0
    for sheet in sheets:
        page.paste(sheet, (0, top))
        top += sheet.height
    return page
