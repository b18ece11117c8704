"""The two-stage detector's altered view: an image as a camera's close-up, caption or fault.

A verifier that was trained on pictures with their texts can read, and it gets close-ups of warm
and moving things. So both classes get captions that speak of fire, and some pictures without
fire give way to signs, darkness and glare.
"""

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont

from fedfire.data.media.images import recompressed
from fedfire.model.backbones.runtime import SIDE

_CLOSE_UPS, _DEGRADED, _GREY, _CAPTIONED, _DECOYS = 0.6, 0.6, 0.12, 0.3, 0.14
_PLAIN_GLOW, _CLOSE_UPS_OF_FLAMES = 0.19, 0.8  # Seven fire images in ten glow as much.
_WORDS = (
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
    spot, glow = _warmest(image)
    if glow < _PLAIN_GLOW:
        return _as_recorded(image, random, grey=0)
    if random.random() < _CLOSE_UPS_OF_FLAMES:
        image = _close_up(image, spot, random)
    return _as_recorded(image, random)


def camera_view_of_smoke(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """Nothing tells where the smoke is, so most of the picture stays."""
    x, y = random.random(2)
    return _as_recorded(_crop(image, (x, y), random.uniform(0.75, 1)), random)


def camera_view_of_no_fire(image: Image.Image, random: np.random.Generator) -> Image.Image:
    if random.random() < _DECOYS:
        image = _DECOY_KINDS[random.integers(len(_DECOY_KINDS))](_square(image), random)
    elif random.random() < _CLOSE_UPS:
        x, y = _warmest(image)[0] if random.random() < 0.7 else random.random(2)
        image = _close_up(image, (x, y), random)
    return _as_recorded(image, random)


def _warmest(image: Image.Image) -> tuple[tuple[float, float], float]:
    """Where the picture glows most, and how much."""
    red, green, blue = np.moveaxis(np.asarray(_square(image), np.float32) / 255, 2, 0)
    glow = red**4 * green * np.maximum(red - blue, 0) * (red >= 0.98 * green)
    cells = np.square(glow).reshape(14, 16, 14, 16).mean(axis=(1, 3))
    row, column = divmod(int(cells.argmax()), 14)
    return ((column + 0.5) / 14, (row + 0.5) / 14), float(cells.max()) ** 0.5


def _close_up(
    image: Image.Image, centre: tuple[float, float], random: np.random.Generator
) -> Image.Image:
    """A camera compresses first, so a close-up enlarges the artefacts, whatever it shows."""
    if random.random() < _DEGRADED:
        image = _compressed(image, random)
    return _crop(image, centre, random.triangular(0.18, 0.22, 0.6))


def _crop(image: Image.Image, centre: tuple[float, float], share: float) -> Image.Image:
    left, top = (min(max(at - share / 2, 0), 1 - share) for at in centre)
    box = np.array([left, top, left + share, top + share]).clip(0, 1) * (image.size * 2)
    return image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, tuple(box))


def _square(image: Image.Image) -> Image.Image:
    return image.resize((SIDE, SIDE), Image.Resampling.BILINEAR)


def _as_recorded(
    image: Image.Image, random: np.random.Generator, grey: float = _GREY
) -> Image.Image:
    image = _square(image)
    if random.random() < _CAPTIONED:
        _write(image, random, int(random.integers(9, 24)), random.choice([0.06, 0.15, 0.85, 0.94]))
    if random.random() < grey:
        image = image.convert("L").convert("RGB")
    if random.random() >= _DEGRADED:
        return image
    side = int(random.integers(90, SIDE + 1))
    image = image.resize((side, side), Image.Resampling.BILINEAR)
    image = ImageEnhance.Color(image).enhance(random.uniform(0.5, 1.2))
    image = ImageEnhance.Contrast(image).enhance(random.uniform(0.6, 1.1))
    image = ImageEnhance.Brightness(image).enhance(random.uniform(0.6, 1.5))
    return _compressed(image, random)


def _compressed(image: Image.Image, random: np.random.Generator) -> Image.Image:
    return recompressed(image, int(random.integers(20, 71)))


def _write(
    image: Image.Image, random: np.random.Generator, size: int, height: float, paper: str = ""
) -> None:
    text, ink = str(random.choice(_WORDS)), str(random.choice([i for i in _INKS if i != paper]))
    draw = ImageDraw.Draw(image)
    size = min(size, int(0.9 * SIDE * size / draw.textlength(text, ImageFont.load_default(size))))
    font, centre = ImageFont.load_default(size), (random.uniform(0.45, 0.55) * SIDE, height * SIDE)
    if paper:
        left, top, right, bottom = draw.textbbox(centre, text, font, "mm")
        draw.rectangle((left - size / 2, top - size, right + size / 2, bottom + size), paper)
    elif ink != "black":
        draw.text(centre, text, "black", font, "mm", stroke_width=size // 24 + 1)
    draw.text(centre, text, ink, font, "mm", stroke_width=size // 24)


def _sign(image: Image.Image, random: np.random.Generator) -> Image.Image:
    paper = str(random.choice(_PAPERS))
    image = Image.new("RGB", image.size, paper) if random.random() < 0.4 else image
    _write(image, random, int(random.integers(16, 70)), random.uniform(0.25, 0.75), paper)
    return image


def _covered(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """Next to nothing of the scene, on black, grey, white or a tint, with the sensor's noise."""
    level = random.choice([0, 8, 25, random.uniform(40, 230), 255])
    tint = np.sort(random.uniform(0.3, 1, 3))[::-1] if random.random() < 0.3 else 1
    noise = random.normal(0, random.choice([0, 2, 6, 12]), (SIDE, SIDE, random.choice([1, 3])))
    scene = random.choice([0, random.uniform(0, 0.15)]) * np.asarray(image) * (level < 40)
    return Image.fromarray((level * tint + noise + scene).clip(0, 255).astype(np.uint8))


def _glare(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """A lamp or the sun in the lens, by day or at night."""
    x, y = random.uniform(0.15, 0.85, 2) * SIDE
    rows, columns = np.mgrid[:SIDE, :SIDE]
    radius = random.choice([6, 15, 40, 100]) * random.uniform(0.7, 1.4)
    bloom = random.uniform(1.2, 4) / (1 + np.square(np.hypot(columns - x, rows - y) / radius))
    colour = 255 * np.array([1, 0.75, 0.35]) ** random.choice([0, random.uniform(0.3, 1.5)])
    blurred = image.filter(ImageFilter.GaussianBlur(int(random.choice([0, 0, 3]))))
    scene = random.choice([0.05, 0.3, 1]) * np.asarray(blurred)
    return Image.fromarray((scene + bloom[..., None] * colour).clip(0, 255).astype(np.uint8))


_DECOY_KINDS = (_sign, _covered, _glare)
