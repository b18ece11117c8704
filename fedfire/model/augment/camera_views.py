"""The two-stage detector's altered view: an image as a camera's close-up, caption or fault.

A verifier that was trained on pictures with their texts can read, and it gets close-ups of warm
and moving things. So both classes get captions that speak of fire, and some pictures without
fire give way to signs, darkness and glare.
"""

from typing import TypeAlias

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont

from fedfire.data.media.images import recompressed
from fedfire.model.backbones.runtime import SIDE

_Point: TypeAlias = tuple[float, float]  # x and y, as shares of the picture's sides.

_CLOSE_UP_CHANCE = 0.6
_FLAME_CLOSE_UP_CHANCE = 0.8
_WARMEST_SPOT_CHANCE = 0.7
_DEGRADED_CHANCE = 0.6
_GREY_CHANCE = 0.12
_CAPTION_CHANCE = 0.3
_DECOY_CHANCE = 0.14

_MIN_PLAIN_GLOW = 0.19  # Seven fire images in ten glow as much.
_CELLS = 14  # Along each side, in the search for the warmest spot.

_TEXTS = (
    *("FIRE", "FIRE DOOR", "Fire door keep shut", "FIRE ALARM", "Fire escape", "EMERGENCY EXIT"),
    *("FIRE EXTINGUISHER", "Fire hose", "Fire assembly point", "In case of fire", "Fire test"),
    *("FLAMMABLE", "No open flames", "Flame", "Burning", "NO SMOKING", "SMOKE", "Smoke alarm"),
    *("Fire safety training video", "Fire and smoke detector", "Flame detection camera"),
    *("EXIT", "DANGER", "BREAKING NEWS", "CAM 01", "Camera 12", "2024-03-18 02:41:07", "NO SIGNAL"),
)
_INKS = ("white", "white", "black", "red", "yellow", "orange", "lime")
_PAPERS = ("white", "black", "#c81414", "#c81414", "#0a8c3c", "#1446aa", "#fadc14")


def camera_view_of_fire(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """A faint flame is left whole and in colour, or the view would show none and say "fire"."""
    spot, glow = _warmest_spot(image)
    if glow < _MIN_PLAIN_GLOW:
        return _as_recorded(image, random, grey_chance=0)
    if random.random() < _FLAME_CLOSE_UP_CHANCE:
        image = _close_up(image, spot, random)
    return _as_recorded(image, random)


def camera_view_of_smoke(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """Nothing tells where the smoke is, so most of the picture stays."""
    x, y = random.random(2)
    cropped = _crop(image, (x, y), share=random.uniform(0.75, 1))
    return _as_recorded(cropped, random)


def camera_view_of_no_fire(image: Image.Image, random: np.random.Generator) -> Image.Image:
    if random.random() < _DECOY_CHANCE:
        decoy = _DECOYS[random.integers(len(_DECOYS))]
        image = decoy(_square(image), random)
    elif random.random() < _CLOSE_UP_CHANCE:
        if random.random() < _WARMEST_SPOT_CHANCE:
            (x, y), _ = _warmest_spot(image)
        else:
            x, y = random.random(2)
        image = _close_up(image, (x, y), random)
    return _as_recorded(image, random)


def _warmest_spot(image: Image.Image) -> tuple[_Point, float]:
    """Where the picture glows most, and how much."""
    red, green, blue = np.moveaxis(np.asarray(_square(image), np.float32) / 255, 2, 0)
    glow = red**4 * green * np.maximum(red - blue, 0) * (red >= 0.98 * green)
    cell_side = SIDE // _CELLS
    cells = np.square(glow).reshape(_CELLS, cell_side, _CELLS, cell_side).mean(axis=(1, 3))
    row, column = divmod(int(cells.argmax()), _CELLS)
    spot = ((column + 0.5) / _CELLS, (row + 0.5) / _CELLS)
    return spot, float(cells.max()) ** 0.5


def _close_up(image: Image.Image, centre: _Point, random: np.random.Generator) -> Image.Image:
    """A camera compresses first, so a close-up enlarges the artefacts, whatever it shows."""
    if random.random() < _DEGRADED_CHANCE:
        image = _compressed(image, random)
    return _crop(image, centre, share=random.triangular(0.18, 0.22, 0.6))


def _crop(image: Image.Image, centre: _Point, share: float) -> Image.Image:
    """That share of each side, as near the centre as the edges allow."""
    x, y = centre
    left = min(max(x - share / 2, 0), 1 - share)
    top = min(max(y - share / 2, 0), 1 - share)
    corners = np.array([left, top, left + share, top + share]).clip(0, 1)
    box = corners * (image.width, image.height, image.width, image.height)
    return image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, tuple(box))


def _square(image: Image.Image) -> Image.Image:
    return image.resize((SIDE, SIDE), Image.Resampling.BILINEAR)


def _as_recorded(
    image: Image.Image, random: np.random.Generator, grey_chance: float = _GREY_CHANCE
) -> Image.Image:
    """Perhaps with a caption, perhaps grey, and perhaps as poor as CCTV."""
    image = _square(image)
    if random.random() < _CAPTION_CHANCE:
        size = int(random.integers(9, 24))
        y = random.choice([0.06, 0.15, 0.85, 0.94])
        _write_text(image, random, size, y)
    if random.random() < grey_chance:
        image = image.convert("L").convert("RGB")
    if random.random() >= _DEGRADED_CHANCE:
        return image

    side = int(random.integers(90, SIDE + 1))
    image = image.resize((side, side), Image.Resampling.BILINEAR)
    image = ImageEnhance.Color(image).enhance(random.uniform(0.5, 1.2))
    image = ImageEnhance.Contrast(image).enhance(random.uniform(0.6, 1.1))
    image = ImageEnhance.Brightness(image).enhance(random.uniform(0.6, 1.5))
    return _compressed(image, random)


def _compressed(image: Image.Image, random: np.random.Generator) -> Image.Image:
    return recompressed(image, int(random.integers(20, 71)))


def _write_text(
    image: Image.Image, random: np.random.Generator, size: int, y: float, paper: str = ""
) -> None:
    """Write one of the texts across the middle at that height, on paper of that colour, if any."""
    text = str(random.choice(_TEXTS))
    ink = str(random.choice([colour for colour in _INKS if colour != paper]))
    centre = (random.uniform(0.45, 0.55) * SIDE, y * SIDE)

    draw = ImageDraw.Draw(image)
    length = draw.textlength(text, ImageFont.load_default(size))
    size = min(size, int(0.9 * SIDE * size / length))
    font = ImageFont.load_default(size)

    if paper:
        left, top, right, bottom = draw.textbbox(centre, text, font, "mm")
        draw.rectangle((left - size / 2, top - size, right + size / 2, bottom + size), paper)
    elif ink != "black":
        draw.text(centre, text, "black", font, "mm", stroke_width=size // 24 + 1)  # An outline.
    draw.text(centre, text, ink, font, "mm", stroke_width=size // 24)


def _sign(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """A sign in the scene, or one that fills the picture."""
    paper = str(random.choice(_PAPERS))
    if random.random() < 0.4:
        image = Image.new("RGB", image.size, paper)
    size = int(random.integers(16, 70))
    y = random.uniform(0.25, 0.75)
    _write_text(image, random, size, y, paper)
    return image


def _covered(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """Next to nothing of the scene, on black, grey, white or a tint, with the sensor's noise."""
    level = random.choice([0, 8, 25, random.uniform(40, 230), 255])
    tint = np.ones(3)
    if random.random() < 0.3:
        tint = np.sort(random.uniform(0.3, 1, 3))[::-1]  # Red first, so that it is warm.

    deviation = random.choice([0, 2, 6, 12])
    channels = random.choice([1, 3])
    noise = random.normal(0, deviation, (SIDE, SIDE, channels))

    visibility = random.choice([0, random.uniform(0, 0.15)])
    pixels = level * tint + noise
    if level < 40:
        pixels += visibility * np.asarray(image)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def _glare(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """A lamp or the sun in the lens, by day or at night."""
    x, y = random.uniform(0.15, 0.85, 2) * SIDE
    radius = random.choice([6, 15, 40, 100]) * random.uniform(0.7, 1.4)
    rows, columns = np.mgrid[:SIDE, :SIDE]
    distances = np.hypot(columns - x, rows - y)
    bloom = random.uniform(1.2, 4) / (1 + np.square(distances / radius))
    warmth = random.choice([0, random.uniform(0.3, 1.5)])
    colour = 255 * np.array([1, 0.75, 0.35]) ** warmth

    blurred = image.filter(ImageFilter.GaussianBlur(int(random.choice([0, 0, 3]))))
    scene = random.choice([0.05, 0.3, 1]) * np.asarray(blurred)
    return Image.fromarray((scene + bloom[..., None] * colour).clip(0, 255).astype(np.uint8))


_DECOYS = (_sign, _covered, _glare)
