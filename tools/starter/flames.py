"""Moving flames to lay into footage: cut out of real videos, or drawn."""

import math
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fedfire.data.media.images import read_image
from fedfire.model.augment.cutouts import piece_of
from fedfire.model.augment.flames import cut_flame
from tools.starter.clips import Clip, image_of

# Of shape (frames, height, width, 4): red, green, blue and opacity, from 0 to 1.
Flame: TypeAlias = NDArray[np.float32]

RATE = 10
FRAMES = 40
HEIGHT = 72

_MIN_FRAMES = 15
_MIN_HEIGHT = 48  # Pixels. Smaller ones are cut badly.
_MIN_OPACITY = 0.08  # Its mean. Less is a spark or a failed cut.
_MIN_FLICKER = 0.03  # The mean change of opacity a frame, as a share of the opacity.


def cut_flames(clip: Clip) -> list[Flame]:
    """One for each stretch of a few seconds in which the clip's box holds a flame that moves."""
    if not clip.box or not clip.is_fixed:
        return []
    pictures = [
        clip.box.crop(np.asarray(image_of(picture)))
        for picture, _ in clip.pictures(clip.onset, clip.onset + 3 * FRAMES / RATE, RATE)
    ]
    flames = []
    for first in range(0, len(pictures) - _MIN_FRAMES, FRAMES):
        cut = cut_flame(pictures[first : first + FRAMES])
        if not cut or cut[0].height < _MIN_HEIGHT:
            continue
        width = max(8, round(HEIGHT * cut[0].width / cut[0].height))
        flame = _as_flame([image.resize((width, HEIGHT)) for image in cut])
        opacity = flame[..., 3]
        flicker = np.abs(np.diff(opacity, axis=0)).mean()
        if opacity.mean() >= _MIN_OPACITY and flicker >= _MIN_FLICKER * opacity.mean():
            flames.append(flame)
    return flames


def photographed(photograph: Path, *, is_flame: bool) -> Flame | None:
    """One frame: a photograph's flame, or else its harmless warm thing."""
    piece = piece_of(read_image(photograph), is_flame=is_flame)
    if not piece or piece.height < _MIN_HEIGHT * 0.6:
        return None
    width = max(8, round(HEIGHT * piece.width / piece.height))
    return _as_flame([piece.resize((width, HEIGHT))])


def stirred(still: Flame, random: np.random.Generator) -> Flame:
    """A photographed flame, set moving by turbulence that rises through it."""
    _, height, width, _ = still.shape
    rise = round(height * random.uniform(0.2, 0.8))
    grain = height * random.uniform(0.15, 0.35)
    fields = [noise(random, height + rise * FRAMES, width, grain) for _ in range(3)]
    sideways, upwards, fading = (
        np.stack([field[rise * frame :][:height] for frame in range(FRAMES)]) for field in fields
    )
    rows, columns = np.mgrid[:height, :width]
    reach = height * random.uniform(0.04, 0.14) * (1.25 - rows / height)
    rows = np.rint(rows + reach * (1.5 * upwards + _wobble(random))).astype(np.intp) + 1
    columns = np.rint(columns + 0.7 * reach * sideways).astype(np.intp) + 1
    framed = np.pad(still[0], ((1, 1), (1, 1), (0, 0)))
    flame: Flame = framed[rows.clip(0, height + 1), columns.clip(0, width + 1)]
    flame[..., 3] *= (1 + random.uniform(0, 0.3) * fading).clip(0, 1)
    return flame


def drawn_flame(random: np.random.Generator) -> Flame:
    """Turbulence that rises through one or several tongues, which puff and lean."""
    tongues = int(random.choice([1, 1, 1, 2, 3, 5]))
    width = round(HEIGHT * random.uniform(0.45, 0.8) * math.sqrt(tongues))
    rise = round(HEIGHT * random.uniform(0.15, 0.8))  # Pixels a frame.
    field = noise(random, HEIGHT + rise * FRAMES, width, HEIGHT * random.uniform(0.08, 0.22))
    turbulence = np.stack([field[rise * frame :][:HEIGHT] for frame in range(FRAMES)])
    turbulence *= random.uniform(0.08, 0.42)

    up = np.linspace(1, 0, HEIGHT, dtype=np.float32)[:, None]
    across = np.linspace(-1, 1, width, dtype=np.float32)
    heat = np.zeros_like(turbulence)
    for centre in np.linspace(-1, 1, 2 * tongues + 1)[1::2]:
        reach = random.uniform(0.55, 0.9) + random.uniform(0.05, 0.2) * _wobble(random)
        lean = random.uniform(0.05, 0.4) * _wobble(random)
        sideways = (across - centre) * tongues * random.uniform(0.8, 1.5)
        sideways = sideways + (lean + 1.5 * turbulence) * up
        tongue = 1.1 - 1.05 * up / np.maximum(reach, 0.2) - 1.3 * sideways**2
        heat = np.maximum(heat, tongue + turbulence * (0.4 + up))
    heat *= np.clip(10 * up, 0, 1) * np.clip(8 * (1 - up), 0, 1) * np.clip(6 - 6 * across**2, 0, 1)

    density = random.uniform(1.5, 5)
    whiteness = random.uniform(0, 1.2)
    channels = [
        3 * heat + 0.5,
        1.3 * heat + 0.15,
        2 * heat - 1.5 + whiteness * heat,
        density * heat - 0.2,
    ]
    return np.stack(channels, axis=-1).clip(0, 1).astype(np.float32)


def drawn_lamp(random: np.random.Generator) -> Flame:
    """One frame of a bulb, a tube, a screen or a beacon, in any colour."""
    width = round(HEIGHT * 2 ** random.uniform(-1.5, 1.5))
    down = np.abs(np.linspace(-1, 1, HEIGHT))[:, None]
    across = np.abs(np.linspace(-1, 1, width))
    squareness = random.choice([2, 2, 8])
    radius = (down**squareness + across**squareness) ** (1 / squareness)
    opacity = np.clip((1 - radius) * random.uniform(1.5, 10), 0, 1)
    colours = [
        (1, 1, 1),
        (1, 0.8, 0.4),
        (1, 0.5, 0.1),
        (1, 0.15, 0.1),
        (0.2, 0.5, 1),
        (0.3, 1, 0.4),
    ]
    colour = np.array(colours[random.integers(len(colours))]) * np.ones((HEIGHT, width, 1))
    return np.dstack([colour, opacity])[None].astype(np.float32)


def noise(
    random: np.random.Generator, height: int, width: int, grain: float
) -> NDArray[np.float32]:
    """Smooth noise of deviation about one, whose largest features are ``grain`` pixels wide."""
    field = np.zeros((height, width), np.float32)
    for octave, weight in enumerate((0.9, 0.55, 0.3)):
        cell = max(1, grain / 2**octave)
        shape = (math.ceil(height / (1.6 * cell)) + 1, math.ceil(width / cell) + 1)
        coarse = Image.fromarray(random.normal(0, weight, shape).astype(np.float32))
        field += np.asarray(coarse.resize((width, height), Image.Resampling.BICUBIC))
    return field


def _as_flame(images: list[Image.Image]) -> Flame:
    return np.asarray(np.array(images) / np.float32(255), np.float32)


def _wobble(random: np.random.Generator) -> NDArray[np.float32]:
    """For each frame a number of deviation one, which partly follows the one before."""
    memory = random.uniform(0, 0.7)
    values = random.normal(size=FRAMES)
    for frame in range(1, FRAMES):
        values[frame] = memory * values[frame - 1] + math.sqrt(1 - memory**2) * values[frame]
    return values[:, None, None].astype(np.float32)
