"""A drill as a picture: in each part of the frame, the smallest flame that was found."""

from collections.abc import Sequence
from itertools import product

from PIL import Image, ImageDraw, ImageFont

from fedfire.core.arrays import Pixels
from fedfire.model.augment.flames import Flame, laid_in
from fedfire.watch.measure.drill import GRID, Drill
from fedfire.watch.settings import Camera

_WIDTH, _FONT_SIZE, _MARGIN = 960, 20, 8
_SMALL, _LARGE, _NONE = "#1b7837", "#8a6100", "#b2182b"
_MAX_SMALL = 0.1


def drill_map(drill: Drill, scene: Pixels, flame: Flame, camera: Camera, title: str) -> Image.Image:
    """Where none was found, it shows the largest that was tried. The camera's mask is shaded."""
    places = list(product(range(GRID), repeat=2))
    for column, row in places:
        shown = drill.smallest(column, row) or drill.trials_at(column, row)[-1]
        scene = laid_in(scene, flame, 0, shown.box)
    height = round(_WIDTH * scene.shape[0] / scene.shape[1])
    tried = ", ".join(_percent(own.size) for own in drill.trials_at(0, 0))
    lines = [
        title,
        f"The smallest flame that raised an alarm. Tried: {tried} of the picture's height.",
        f"Green: up to {_percent(_MAX_SMALL)}. Amber: larger. Red: none."
        + " The mask is shaded." * bool(camera.mask),
    ]
    if drill.false_alarm is not None:
        lines.append("This footage raises an alarm without any flame, too.")
    top = len(lines) * (_FONT_SIZE + _MARGIN) + _MARGIN
    sheet = Image.new("RGB", (_WIDTH, top + height), "white")
    sheet.paste(Image.fromarray(scene).resize((_WIDTH, height)), (0, top))
    draw, font = ImageDraw.Draw(sheet, "RGBA"), ImageFont.load_default(_FONT_SIZE)
    draw.multiline_text((_MARGIN, _MARGIN), "\n".join(lines), "black", font, spacing=_MARGIN)
    for polygon in camera.mask:
        draw.polygon([(x * _WIDTH, top + y * height) for x, y in polygon], (0, 0, 0, 160))
    for column, row in places:
        x, y = column * _WIDTH / GRID, top + row * height / GRID
        draw.rectangle((x, y, x + _WIDTH / GRID, y + height / GRID), outline="white")
        found = drill.smallest(column, row)
        colour = _NONE if not found else _SMALL if found.size <= _MAX_SMALL else _LARGE
        text = verdict(drill, column, row).replace(", but", ",\nbut")
        _, _, right, bottom = draw.textbbox((x + _MARGIN, y + _MARGIN / 2), text, font)
        draw.rectangle((x, y, right + _MARGIN, bottom + _MARGIN), colour)
        draw.text((x + _MARGIN, y + _MARGIN / 2), text, "white", font)
    return sheet


def verdict(drill: Drill, column: int, row: int) -> str:
    """A larger flame can be missed where a smaller one is found, and that must not be hidden."""
    if not (found := drill.smallest(column, row)):
        return "none found"
    larger = (own for own in drill.trials_at(column, row) if own.size > found.size)
    missed = " or ".join(_percent(own.size) for own in larger if own.delay is None)
    said = f"{_percent(found.size)} after {found.delay:.1f} s"
    return f"{said}, but not {missed}" if missed else said


def stacked(sheets: Sequence[Image.Image]) -> Image.Image:
    page, top = Image.new("RGB", (_WIDTH, sum(sheet.height for sheet in sheets))), 0
    for sheet in sheets:
        page.paste(sheet, (0, top))
        top += sheet.height
    return page


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
