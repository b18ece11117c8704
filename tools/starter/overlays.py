"""Flames, harmless lights and smoke, laid into frames as a camera would see them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from fedfire.core.arrays import Pixels
from fedfire.data.media.box import Box
from tools.starter.flames import RATE, Flame, noise

_MAX_FRAMES = 400


class Overlay(Protocol):
    """Something that is drawn into each frame of a video."""

    def draw(self, frame: Pixels, seconds: float) -> None: ...


@dataclass(frozen=True)
class Light:
    """A flame or a lamp, with its bloom and the light that it casts.

    ``sprites`` are its pictures at their final size, with a margin for the bloom: first the light
    that it adds, then how much of the room it hides. ``levels`` and ``shifts`` dim and move it.
    """

    sprites: NDArray[np.float32]
    corner: tuple[int, int]
    box: Box
    glow: NDArray[np.float32] | None
    levels: NDArray[np.float32]
    shifts: NDArray[np.int64]
    onset: float

    @cached_property
    def fluxes(self) -> NDArray[np.float32]:
        """How much light each sprite gives, as a share of the mean."""
        totals = self.sprites.reshape(len(self.sprites), -1).mean(axis=1)
        fluxes: NDArray[np.float32] = totals / (totals.mean() + 1e-6)
        return fluxes

    def draw(self, frame: Pixels, seconds: float) -> None:
        if seconds < self.onset:
            return
        number = round((seconds - self.onset) * RATE)
        turn = number % (2 * len(self.sprites))  # Forwards, then backwards.
        index = min(turn, 2 * len(self.sprites) - 1 - turn)
        sprite = self.sprites[index]
        level = self.levels[number % _MAX_FRAMES]
        top, left = np.add(self.corner, self.shifts[number % _MAX_FRAMES])

        if self.glow is not None:
            spread = np.subtract(self.glow.shape[:2], sprite.shape[:2]) // 2
            room, glow = _overlap(frame, self.glow, top - spread[0], left - spread[1])
            flux = level * self.fluxes[index]
            room[:] = np.minimum(room + (room + np.float32(25)) * glow * flux, 255)

        room, sprite = _overlap(frame, sprite, top, left)
        lit = room * (1 - sprite[..., 3:]) + 255 * level * sprite[..., :3]
        # A saturated channel spills into the others, so that a bright flame turns white.
        spill = np.maximum(np.maximum(lit[..., :1], lit[..., 2:]) - 300, 0)
        room[:] = np.minimum(lit + 0.4 * spill, 255)


def light(
    flame: Flame,
    centre: tuple[float, float],
    height: float,
    size: tuple[int, int],
    random: np.random.Generator,
    *,
    onset: float = 0,
    is_decoy: bool = False,
    is_blazing: bool = False,
) -> Light:
    """``centre`` and ``height`` are shares of a frame of that ``size``.

    A decoy is one picture of the flame, which stands still, blinks, shimmers or travels. One that
    is blazing is far too bright for the camera: a white blob in a halo, which lights the room.
    """
    frame_width, frame_height = size
    rows = max(4, round(height * frame_height))
    columns = max(3, round(rows * flame.shape[2] / flame.shape[1] * random.uniform(0.8, 1.25)))
    if is_decoy:
        flame = flame[random.integers(len(flame))][None]
    if random.random() < 0.5:
        flame = flame[:, :, ::-1]
    colours, cast = _tinted(flame, random)
    opacity = flame[..., 3:] * _unhidden(flame.shape[1:3], random)

    margin = max(2, rows // 3)
    exposure = random.choice([random.uniform(0.8, 1.3), 2 ** random.uniform(0.3, 2.3)])
    bloom = random.uniform(0, 0.35) * (exposure > 1.3)
    hiding = random.choice([1, random.uniform(0.3, 1)])
    if is_blazing:
        margin = max(3, round(0.7 * rows))
        exposure = 2 ** random.uniform(1.5, 3.5)
        bloom = random.uniform(0.4, 2)
        colours = colours + np.float32(random.uniform(0.5, 1)) * (
            colours.max(axis=-1, keepdims=True) - colours
        )
        smear = np.float32(random.uniform(0, 0.5))  # Of a long exposure, or of noise reduction.
        opacity = opacity + smear * (np.roll(opacity, 1, axis=0) - opacity)
    sprites = []
    for picture in np.concatenate([colours * opacity, opacity], axis=-1):
        # As four plain planes. Pillow would take a fourth one of RGBA for opacity.
        image = Image.fromarray((255 * picture).astype(np.uint8)).tobytes()
        small = Image.frombytes("CMYK", picture.shape[1::-1], image).resize(
            (columns, rows), Image.Resampling.BILINEAR
        )
        canvas = Image.new("CMYK", (columns + 2 * margin, rows + 2 * margin))
        canvas.paste(small, (margin, margin))
        sprite = np.asarray(canvas) / np.float32(255)
        if bloom:
            halo = np.asarray(canvas.filter(ImageFilter.GaussianBlur(margin / 2.5)))
            sprite[..., :3] += bloom / 255 * halo[..., :3]
        sprites.append(sprite * np.array([exposure] * 3 + [hiding], np.float32))

    top = round(centre[1] * frame_height - rows / 2)
    left = round(centre[0] * frame_width - columns / 2)
    box = _visible_box(opacity, (left, top, columns, rows), size)
    levels, shifts = _decoy_motion(rows, random) if is_decoy else _steady()
    glow = None
    if is_blazing or random.random() < 0.4:
        strength = random.uniform(0.2, 1.3) if is_blazing else random.uniform(0.05, 0.5)
        glow = _falloff(rows + 2 * margin, columns + 2 * margin) * cast * strength
    corner = (top - margin, left - margin)
    return Light(np.stack(sprites), corner, box, glow, levels, shifts, onset)


@dataclass(frozen=True)
class Caption:
    """Text on the picture, such as a camera's clock. ``{}`` stands for the running time."""

    text: str
    place: tuple[float, float]
    height: float
    ink: str

    def draw(self, frame: Pixels, seconds: float) -> None:
        image = Image.fromarray(frame)
        size = max(7, round(self.height * image.height))
        text = self.text.format(f"12:07:{seconds + 11:05.2f}")
        place = (self.place[0] * image.width, self.place[1] * image.height)
        font = ImageFont.load_default(size)
        ImageDraw.Draw(image).text(place, text, self.ink, font, "mm", stroke_width=size // 24)
        frame[:] = np.asarray(image)


class Exposure:
    """A light that is switched on or off, or a camera that adjusts to it."""

    def __init__(self, random: np.random.Generator, onset: float) -> None:
        self._onset = onset
        self._seconds = random.choice([0.1, random.uniform(0.3, 3)])
        self._stops = random.choice([-1, 1, 1]) * random.uniform(0.7, 2.5)

    def draw(self, frame: Pixels, seconds: float) -> None:
        share = np.clip((seconds - self._onset) / self._seconds, 0, 1)
        frame[:] = np.minimum(frame * np.float32(2 ** (share * self._stops)), 255)


class Smoke:
    """A cloud that billows and spreads from a point, and hides the room behind it.

    With ``is_haze`` it stands still from the start, as dirt on a lens does.
    """

    _GRID = (54, 96)

    def __init__(self, random: np.random.Generator, onset: float, *, is_haze: bool = False) -> None:
        rows, columns = self._GRID
        self._onset = onset
        self._is_haze = is_haze
        self._fields = [noise(random, 8 * rows, columns, random.uniform(9, 20)) for _ in range(2)]
        self._rise = 0 if is_haze else random.uniform(2, 9)  # Cells a second.
        self._growth = random.uniform(0.04, 0.14)  # Shares of the frame a second.
        self._thickness = random.uniform(0.6, 1.6) if is_haze else random.uniform(1.5, 6)
        grey = random.choice([random.uniform(35, 110), *random.uniform(150, 235, 3)])
        self._colour = (grey * random.uniform(0.96, 1.04, 3)).astype(np.float32)

        down, across = np.mgrid[:rows, :columns]
        down = down / rows - random.uniform(0, 0.8)
        across = across / columns - random.random()
        stretch = 2 ** random.uniform(-0.7, 0.7)
        self._distance = np.hypot(across * stretch, down / stretch).astype(np.float32)

    def draw(self, frame: Pixels, seconds: float) -> None:
        if seconds <= self._onset and not self._is_haze:
            return
        age = seconds - self._onset
        shape = self._rolled(0, self._rise * age) + 0.6 * self._rolled(1, 0.4 * self._rise * age)
        if self._is_haze:
            density = np.maximum(1 - 0.6 * self._distance + 0.03 * shape, 0)
            shape *= 0.1
        else:
            reach = 0.08 + self._growth * age
            density = np.maximum(1 - self._distance / reach + 0.25 * shape, 0) * min(1, age / 2)
            density *= self._distance < 1.8 * reach
        cover = -np.expm1(-self._thickness * density)
        shading = 1 + 0.07 * shape + 0.12 * (np.roll(shape, -2, axis=0) - shape)
        size = frame.shape[1::-1]
        cloud = Image.fromarray((shading[..., None] * self._colour).clip(0, 255).astype(np.uint8))
        mask = Image.fromarray((255 * cover).astype(np.uint8))
        image = Image.fromarray(frame)
        smooth = Image.Resampling.BICUBIC
        image.paste(cloud.resize(size, smooth), mask=mask.resize(size, smooth))
        frame[:] = np.asarray(image)

    def _rolled(self, field: int, cells: float) -> NDArray[np.float32]:
        whole, part = divmod(max(0, cells), 1)
        rows = self._GRID[0]
        rolled = np.roll(self._fields[field], -int(whole), axis=0)
        blended: NDArray[np.float32] = (1 - part) * rolled[:rows] + part * rolled[1 : rows + 1]
        return blended


def _tinted(flame: Flame, random: np.random.Generator) -> tuple[Flame, NDArray[np.float32]]:
    """Orange, washed out or blue; and the colour of the light that it casts."""
    colours = flame[..., :3]
    cast = np.array([1, 0.65, 0.3], np.float32)
    draw = random.random()
    if draw < 0.2:
        shade = np.array([*np.sort(random.uniform(0.6, 1, 2)), 1], np.float32)
        return colours[..., ::-1] * shade, 0.4 * cast[::-1]
    if draw < 0.4:
        white = colours[..., :1]
        return colours + np.float32(random.uniform(0.4, 1)) * (white - colours), np.sqrt(cast)
    return colours, cast


def _unhidden(shape: tuple[int, ...], random: np.random.Generator) -> NDArray[np.float32]:
    """One in four is half hidden, behind a straight edge."""
    visible = np.ones((*shape, 1), np.float32)
    if random.random() < 0.25:
        down, across = np.mgrid[: shape[0], : shape[1]] / np.reshape(shape, (2, 1, 1)) - 0.5
        angle = random.choice([0, 0, random.uniform(-1.6, 1.6)])
        visible[math.cos(angle) * down + math.sin(angle) * across > random.uniform(0.05, 0.3)] = 0
    return visible


def _visible_box(
    opacity: NDArray[np.float32], place: tuple[int, int, int, int], size: tuple[int, int]
) -> Box:
    usual = opacity[..., 0].mean(axis=0)
    inner = Box.around(usual >= 0.2 * usual.max())
    left, top, columns, rows = place
    sides = np.array([left, top] * 2) + np.multiply(inner, [columns, rows] * 2)
    return Box(*(sides / (size * 2)).clip(0, 1).tolist())


def _falloff(rows: int, columns: int) -> NDArray[np.float32]:
    down = np.linspace(-1, 1, 3 * rows)[:, None]
    across = np.linspace(-1, 1, columns + 2 * rows)
    distance = np.hypot(down, across).clip(0, 1)
    falloff: NDArray[np.float32] = ((1 - distance) ** 2)[..., None].astype(np.float32)
    return falloff


def _steady() -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    return np.ones(_MAX_FRAMES, np.float32), np.zeros((_MAX_FRAMES, 2), np.int64)


def _decoy_motion(
    rows: int, random: np.random.Generator
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    levels, shifts = _steady()
    seconds = np.arange(_MAX_FRAMES) / RATE
    wave = np.sin(2 * np.pi * random.uniform(0.5, 4.5) * seconds + random.uniform(0, 7))
    kind = random.choice(["still", "blinks", "pulses", "stutters", "travels"])
    if kind == "blinks":
        levels[wave < random.uniform(-0.5, 0.5)] = random.choice([0, random.uniform(0, 0.6)])
    elif kind == "pulses":
        levels -= random.uniform(0.1, 0.5) * (1 + wave)
    elif kind == "stutters":
        levels -= random.uniform(0.2, 1) * random.random(_MAX_FRAMES)
    elif kind == "travels":
        swing = np.sin(2 * np.pi * random.uniform(0.1, 0.6) * seconds)
        shifts[:] = swing[:, None] * random.uniform(-2, 2, 2) * max(rows, 12)
    return levels, shifts


def _overlap(
    frame: Pixels, patch: NDArray[np.float32], top: int, left: int
) -> tuple[Pixels, NDArray[np.float32]]:
    """The part of the frame that a patch at that place covers, and the part of the patch."""
    room = frame[
        max(top, 0) : max(top + patch.shape[0], 0), max(left, 0) : max(left + patch.shape[1], 0)
    ]
    return room, patch[max(-top, 0) :, max(-left, 0) :][: room.shape[0], : room.shape[1]]
