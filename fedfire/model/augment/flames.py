"""Flames with a transparent background: cut out by their colour, or synthetic."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from fedfire.core.arrays import Pixels
from fedfire.data.media.box import Box, regions

Flame: TypeAlias = Sequence[Image.Image]  # RGBA, played forwards and backwards.

FRAMES = 30
MAX_FLAME_SIDE = 480  # Of the pictures that flames are cut from.
MIN_PIXELS = 12

_GRID = 48
_MAX_ASPECT = 1.5  # Width over height. A wall of fire is cut to its middle.

_SYNTHETIC_WIDTH = 96
_SYNTHETIC_HEIGHT = 128
_RISE = 14  # Pixels from each of its frames to the next.


def cut_flame(pictures: Sequence[Pixels]) -> Flame | None:
    """From one picture, or from several of a video, of at most ``MAX_FLAME_SIDE``."""
    box = _flame_box(pictures) if pictures else None
    if not box:
        return None
    flame = [_cut_out(box.crop(pixels)) for pixels in pictures]
    return flame if min(flame[0].size) >= MIN_PIXELS else None


def synthetic_flame() -> Flame:
    """Noise that rises through a tapering shape, in the colours of a glowing body."""
    noise = _turbulence(_SYNTHETIC_WIDTH, _SYNTHETIC_HEIGHT + _RISE * FRAMES)
    up = np.linspace(1, 0, _SYNTHETIC_HEIGHT)[:, None]
    across = np.linspace(-1, 1, _SYNTHETIC_WIDTH)
    edges = np.clip(8 * up, 0, 1) * np.clip(6 * (1 - up), 0, 1) * np.clip(5 * (1 - across**2), 0, 1)

    frames = []
    for number in range(FRAMES):
        top = _RISE * number
        turbulence = noise[top : top + _SYNTHETIC_HEIGHT]
        heat = edges * (1.1 - 0.85 * up - 1.3 * (across + turbulence * up) ** 2 + turbulence)
        channels = [3 * heat + 0.3, 1.35 * heat - 0.05, 2 * heat - 1.3, 6 * heat - 0.5]
        frames.append(Image.fromarray((255 * np.dstack(channels).clip(0, 1)).astype(np.uint8)))
    return frames


def laid_in(pixels: Pixels, flame: Flame, number: int, box: Box) -> Pixels:
    """A copy of the frame, with the flame's picture of that number in the box."""
    period = 2 * len(flame)
    turn = number % period
    picture = flame[min(turn, period - 1 - turn)]

    image = Image.fromarray(pixels).copy()
    left = round(box.left * image.width)
    top = round(box.top * image.height)
    right = round(box.right * image.width)
    bottom = round(box.bottom * image.height)
    picture = picture.resize((max(1, right - left), max(1, bottom - top)))
    image.paste(picture, (left, top), picture)
    return np.asarray(image)


def swayed(picture: Image.Image, number: int) -> Image.Image:
    """Waves run up the flame about three times a second, and grow towards its tip."""
    pixels = np.pad(np.asarray(picture), ((1, 1), (1, 1), (0, 0)))
    height, width, _ = pixels.shape
    up = np.linspace(1, 0, height)[:, None]
    across = np.linspace(0, 1, width)

    phase = 1.9 * number
    sway = 0.09 * up * (np.sin(9 * up - phase) + 0.5 * math.sin(0.7 * number))
    leap = 0.09 * up * (1 + np.sin(11 * across + 1.3 * phase))
    rows = np.rint(np.clip(1 - up - leap, 0, 1) * (height - 1)).astype(np.intp)
    columns = np.rint(np.clip(across + sway, 0, 1) * (width - 1)).astype(np.intp)
    return Image.fromarray(pixels[rows, columns])


def _turbulence(width: int, height: int) -> NDArray[np.float64]:
    """Always the same smooth noise of three octaves, drawn out upwards."""
    random = np.random.default_rng(0)
    total = np.zeros((height, width), np.float32)
    for cell, weight in ((16, 0.2), (8, 0.14), (4, 0.07)):
        coarse = random.normal(0, 1, (height // (2 * cell), width // cell)).astype(np.float32)
        smooth = Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)
        total += np.asarray(smooth) * weight
    return total.astype(np.float64)


def _glow(pixels: Pixels) -> NDArray[np.float32]:
    """From 0 to 1. Skin, wood and brick are warm too, but neither as bright nor as saturated."""
    red, green, blue = pixels.astype(np.float32).transpose(2, 0, 1)
    bright = np.clip((red - 160) / 50, 0, 1)
    saturated = np.clip((red - blue - 70) / 50, 0, 1)
    not_pure_red = np.clip((green - 40) / 40, 0, 1)
    not_green = red + 10 >= green
    return np.asarray(bright * saturated * not_pure_red * not_green, np.float32)


def _flame_box(pictures: Sequence[Pixels]) -> Box | None:
    """Around the strongest glow. In a video that must also change, which a lamp does not."""
    glows = np.stack([_glow(pixels) for pixels in pictures])
    strength = 2 * glows.std(axis=0) if len(glows) > 1 else glows[0]
    cells = np.asarray(Image.fromarray(strength).resize((_GRID, _GRID), Image.Resampling.BOX))
    candidates = regions(np.where(cells > max(0.15, cells.max() / 4), cells, 0))
    strongest = max(candidates, key=lambda region: cells[region].sum(), default=None)
    if strongest is None:
        return None

    box = Box.around(strongest)
    height, width, _ = pictures[0].shape
    max_width = _MAX_ASPECT * (box.bottom - box.top) * height / width
    half_width = min(box.right - box.left, max_width) / 2
    x, _ = box.centre
    return box._replace(left=x - half_width, right=x + half_width)


def _cut_out(pixels: Pixels) -> Image.Image:
    """Its glow, and what is white within that. Its edges fade, so that no rectangle shows."""
    height, width, _ = pixels.shape
    glow = _glow(pixels)
    halo = Image.fromarray((255 * glow).astype(np.uint8))
    nearby = np.asarray(halo.filter(ImageFilter.GaussianBlur(max(height, width) / 10))) / 255
    white = np.clip((pixels[..., 0] - 215.0) / 25, 0, 1) * np.clip(12 * nearby - 0.5, 0, 1)
    alpha = np.maximum(glow, white) * _fade(height)[:, None] * _fade(width)

    mask = Image.fromarray((255 * alpha).astype(np.uint8)).filter(ImageFilter.GaussianBlur(0.7))
    image = Image.fromarray(pixels).convert("RGBA")
    image.putalpha(mask)
    return image


def _fade(length: int) -> NDArray[np.float64]:
    """One in the middle, falling to zero at both ends."""
    return np.clip(12 * (0.5 - np.abs(np.linspace(-0.5, 0.5, length))), 0, 1)
