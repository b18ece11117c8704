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

FRAMES, LONGEST_SIDE, MIN_PIXELS = 30, 480, 12
_GRID = 48
_WIDEST = 1.5  # Times its height. A wall of fire is cut to its middle.


def cut_flame(pictures: Sequence[Pixels]) -> Flame | None:
    """From one picture, or from several of a video, of at most ``LONGEST_SIDE``."""
    if not pictures or not (box := _flame_box(pictures)):
        return None
    cut = [_cut_out(box.crop(pixels)) for pixels in pictures]
    return cut if min(cut[0].size) >= MIN_PIXELS else None


def synthetic_flame() -> Flame:
    """Noise that rises through a tapering shape, in the colours of a glowing body."""
    random, (width, height) = np.random.default_rng(0), (96, 128)
    tall = height + 14 * FRAMES
    noise = sum(
        np.asarray(
            Image.fromarray(random.normal(0, 1, (tall // (2 * cell), width // cell)).astype("f4"))
            .resize((width, tall), Image.Resampling.BICUBIC)
        ) * weight
        for cell, weight in ((16, 0.2), (8, 0.14), (4, 0.07))
    ) + np.zeros((tall, width))  # fmt: skip
    up, across = np.linspace(1, 0, height)[:, None], np.linspace(-1, 1, width)
    edges = np.clip(8 * up, 0, 1) * np.clip(6 * (1 - up), 0, 1) * np.clip(5 * (1 - across**2), 0, 1)
    frames = []
    for number in range(FRAMES):
        turbulence = noise[14 * number :][:height]
        heat = edges * (1.1 - 0.85 * up - 1.3 * (across + turbulence * up) ** 2 + turbulence)
        channels = [3 * heat + 0.3, 1.35 * heat - 0.05, 2 * heat - 1.3, 6 * heat - 0.5]
        frames.append(Image.fromarray((255 * np.dstack(channels).clip(0, 1)).astype(np.uint8)))
    return frames


def laid_in(pixels: Pixels, flame: Flame, number: int, box: Box) -> Pixels:
    """A copy of the frame, with the flame's picture of that number in the box."""
    turn = number % (2 * len(flame))
    image, picture = Image.fromarray(pixels).copy(), flame[min(turn, 2 * len(flame) - 1 - turn)]
    left, top, right, bottom = (
        round(s * side) for s, side in zip(box, image.size * 2, strict=True)
    )
    picture = picture.resize((max(1, right - left), max(1, bottom - top)))
    image.paste(picture, (left, top), picture)
    return np.asarray(image)


def swayed(picture: Image.Image, number: int) -> Image.Image:
    """Waves run up the flame about three times a second, and grow towards its tip."""
    pixels, phase = np.pad(np.asarray(picture), ((1, 1), (1, 1), (0, 0))), 1.9 * number
    height, width, _ = pixels.shape
    up, across = np.linspace(1, 0, height)[:, None], np.linspace(0, 1, width)
    sway = 0.09 * up * (np.sin(9 * up - phase) + 0.5 * math.sin(0.7 * number))
    leap = 0.09 * up * (1 + np.sin(11 * across + 1.3 * phase))
    rows, columns = (
        np.rint(np.clip(share, 0, 1) * (length - 1)).astype(np.intp)
        for share, length in ((1 - up - leap, height), (across + sway, width))
    )
    return Image.fromarray(pixels[rows, columns])


def _glow(pixels: Pixels) -> NDArray[np.float32]:
    """From 0 to 1. Skin, wood and brick are warm too, but neither as bright nor as saturated."""
    red, green, blue = pixels.astype(np.float32).transpose(2, 0, 1)
    glow = np.clip((red - 160) / 50, 0, 1) * np.clip((red - blue - 70) / 50, 0, 1)
    return np.asarray(glow * np.clip((green - 40) / 40, 0, 1) * (red + 10 >= green), np.float32)


def _flame_box(pictures: Sequence[Pixels]) -> Box | None:
    """Around the strongest glow. In a video that must also change, which a lamp does not."""
    glows = np.stack([_glow(pixels) for pixels in pictures])
    strength = 2 * glows.std(axis=0) if len(glows) > 1 else glows[0]
    cells = np.asarray(Image.fromarray(strength).resize((_GRID, _GRID), Image.Resampling.BOX))
    found = regions(np.where(cells > max(0.15, cells.max() / 4), cells, 0))
    if (region := max(found, key=lambda own: cells[own].sum(), default=None)) is None:
        return None
    box, (height, width, _) = Box.around(region), pictures[0].shape
    half = min(box.right - box.left, _WIDEST * (box.bottom - box.top) * height / width) / 2
    return box._replace(left=box.centre[0] - half, right=box.centre[0] + half)


def _cut_out(pixels: Pixels) -> Image.Image:
    """Its glow, and what is white within that. Its edges fade, so that no rectangle shows."""
    glow, (height, width, _) = _glow(pixels), pixels.shape
    halo = Image.fromarray((255 * glow).astype(np.uint8))
    nearby = np.asarray(halo.filter(ImageFilter.GaussianBlur(max(height, width) / 10))) / 255
    white = np.clip((pixels[..., 0] - 215.0) / 25, 0, 1) * np.clip(12 * nearby - 0.5, 0, 1)
    alpha = np.maximum(glow, white)
    for axis, length in enumerate((height, width)):
        fade = np.clip(12 * (0.5 - np.abs(np.linspace(-0.5, 0.5, length))), 0, 1)
        alpha = alpha * np.expand_dims(fade, 1 - axis)
    mask = Image.fromarray((255 * alpha).astype(np.uint8)).filter(ImageFilter.GaussianBlur(0.7))
    (image := Image.fromarray(pixels).convert("RGBA")).putalpha(mask)
    return image
