"""Draws heat maps over their picture."""

from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from fedfire.core.arrays import Matrix
from fedfire.model.detector.explain import peak

_PANEL_SIDE = 448
_CAPTION_HEIGHT = 28


def side_by_side(image: Image.Image, caption: str, heats: Mapping[str, Matrix]) -> Image.Image:
    """The picture, then a panel for each heat map with a ring at its peak."""
    picture = image.resize(_fitted(image.size))
    panels = {caption: picture} | {title: overlaid(picture, heat) for title, heat in heats.items()}

    sheet = Image.new("RGB", (_PANEL_SIDE * len(panels), picture.height + _CAPTION_HEIGHT), "white")
    draw = ImageDraw.Draw(sheet)
    for number, (title, panel) in enumerate(panels.items()):
        left = number * _PANEL_SIDE
        sheet.paste(panel, (left, _CAPTION_HEIGHT))
        draw.text((left + 4, 4), title, "black", ImageFont.load_default(16))
    return sheet


def _fitted(size: tuple[int, int]) -> tuple[int, int]:
    scale = _PANEL_SIDE / max(size)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def overlaid(picture: Image.Image, heat: Matrix) -> Image.Image:
    scaled = 255 * heat / (heat.max() or 1)
    levels = Image.fromarray(scaled.astype(np.uint8)).resize(picture.size)
    # Blue to green, so that the heat cannot be mistaken for a flame.
    colours = ImageOps.colorize(levels, "#10104a", "#b4ff32", mid="#00b4b4")
    panel = Image.blend(picture, colours, 0.55)
    point = peak(heat, picture.size)
    if point:
        ImageDraw.Draw(panel).circle(point, 9, outline="magenta", width=3)
    return panel
