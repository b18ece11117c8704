"""Synthetic rooms for the demonstration cameras, in one of which a fire comes and goes."""

from collections.abc import Callable
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from fedfire.core.arrays import Pixels
from fedfire.data.media.box import Box
from fedfire.model.augment.flames import laid_in, synthetic_flame

_WIDTH = 640
_HEIGHT = 360
_OVERSAMPLING = 2

# As shares of the picture.
_FIRE_X = 0.62
_FIRE_BASE = 0.9
_FIRE_HEIGHT = 0.6

_Pen = ImageDraw.ImageDraw


def _storeroom(pen: _Pen, random: np.random.Generator) -> None:
    _walls(pen, "#8d979f", "#5c6166")
    for left in (60, 330):
        _shelves(pen, random, left, ["#9a8468", "#857a6a", "#a79a84", "#5f7f96"])
    pen.rectangle((1020, 170, 1190, 520), "#46586a", "#2c3640", 6)
    pen.circle((1044, 356), 8, "#c9ced2")
    pen.rectangle((1070, 124, 1140, 152), "#2f8f5b")
    for left, top, right, bottom in ((690, 560, 810, 660), (812, 580, 910, 660)):
        pen.rectangle((left, top, right, bottom), "#857a6a", "#4b443b", 3)


def _office(pen: _Pen, random: np.random.Generator) -> None:
    _walls(pen, "#aab0ad", "#56646f")
    for left in (420, 640, 860):
        pen.rectangle((left, 120, left + 200, 340), "#9dbdd6", "#e1e5e6", 8)
    _shelves(pen, random, 70, ["#45657f", "#5d7d62", "#c9cdc9", "#3e4750"])
    for left in (430, 840):
        for leg in (left + 14, left + 312):
            pen.rectangle((leg, 500, leg + 14, 640), "#30363b")
        pen.rectangle((left, 486, left + 340, 506), "#d5d6d0", "#7c7f7c", 2)
        pen.rectangle((left + 160, 460, left + 180, 486), "#30363b")
        pen.rounded_rectangle((left + 95, 372, left + 245, 464), 6, "#27445c", "#1c2024", 6)


def _walls(pen: _Pen, wall: str, floor: str) -> None:
    pen.rectangle((0, 0, 1280, 520), wall)
    pen.rectangle((0, 0, 1280, 60), "#bfc5c8")
    pen.rectangle((0, 520, 1280, 720), floor)
    for left in range(-640, 1921, 160):
        pen.line((640 + (left - 640) * 0.7, 520, left, 720), "#484e53", 2)
    for top in (520, 565, 630):
        pen.line((0, top, 1280, top), "#484e53", 3)
    for left in (200, 840):
        pen.rectangle((left, 22, left + 240, 40), "#f1f5f7")


def _shelves(pen: _Pen, random: np.random.Generator, left: int, colours: list[str]) -> None:
    for top in range(250, 581, 110):
        box_left = left + 14
        while (right := box_left + int(random.integers(30, 80))) < left + 240:
            box = (box_left, top - int(random.integers(45, 90)), right, top)
            pen.rectangle(box, random.choice(colours), "#3b3d3d", 2)
            box_left = right + 6
        pen.rectangle((left, top, left + 250, top + 10), "#33475a")
    for post in (left, left + 240):
        pen.rectangle((post, 130, post + 10, 610), "#33475a")


ROOMS: dict[str, Callable[[_Pen, np.random.Generator], None]] = {
    "storeroom": _storeroom,
    "office": _office,
}


def room_frame(name: str, number: int, fire: float = 0) -> Pixels:
    """With a sensor's noise, and with flames of that share of their full size."""
    pixels = _room(name)
    if fire:
        height = fire * _FIRE_HEIGHT
        box = Box(_FIRE_X - height / 4, _FIRE_BASE - height, _FIRE_X + height / 4, _FIRE_BASE)
        pixels = laid_in(pixels, _flame(), number, box)
    shift = int(np.random.default_rng(number).integers(_noises().size))
    noise = np.roll(_noises(), shift)
    return np.asarray((pixels + noise).clip(0, 255), np.uint8)


_flame = cache(synthetic_flame)


@cache
def _noises() -> np.ndarray[tuple[int, ...], np.dtype[np.int16]]:
    return np.random.default_rng(0).integers(-2, 3, (_HEIGHT, _WIDTH, 1), np.int16)


@cache
def _room(name: str) -> Pixels:
    image = Image.new("RGB", (_WIDTH * _OVERSAMPLING, _HEIGHT * _OVERSAMPLING))
    ROOMS[name](ImageDraw.Draw(image), np.random.default_rng(0))
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(1)).reduce(_OVERSAMPLING))
    rows = np.linspace(-1, 1, _HEIGHT)[:, None]
    columns = np.linspace(-1, 1, _WIDTH)
    vignette = 1 - 0.2 * (rows**2 + columns**2)
    return np.asarray(pixels * vignette[..., None], np.uint8)
