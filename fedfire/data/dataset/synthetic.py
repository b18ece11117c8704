"""Synthetic rooms, with and without flames: a stand-in that shows the machinery, no more."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, PngImagePlugin

from fedfire.core.determinism import stream
from fedfire.core.storage import write_atomically
from fedfire.data.vocabulary import LABELS

# The mark is inside each file, so it follows a picture wherever it is copied.
_MARK = "Synthetic scene drawn by fedfire"
_SIDE = 160
_FLAME_COLOURS = ((225, 70, 10), (255, 160, 25), (255, 240, 160))


def draw_scenes(folder: Path, per_class: int) -> None:
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Comment", _MARK)
    for label in LABELS:
        for number in range(per_class):
            path = folder / label / f"scene-{number:04}.png"
            if not path.exists():
                content = io.BytesIO()
                scene = draw_scene(stream(label, number, "scene"), fire=label == "fire")
                scene.save(content, "PNG", pnginfo=notes)
                write_atomically(path, content.getvalue())


def is_synthetic(image: Image.Image) -> bool:
    return image.info.get("Comment") == _MARK


def draw_scene(random: np.random.Generator, *, fire: bool) -> Image.Image:
    def colour() -> tuple[int, ...]:
        return tuple((random.integers(30, 190) + random.integers(-30, 30, 3)).tolist())

    scene = Image.new("RGB", (_SIDE, _SIDE), colour())
    pen = ImageDraw.Draw(scene)
    pen.rectangle((0, random.uniform(0.5, 0.8) * _SIDE, _SIDE, _SIDE), colour())
    for _ in range(random.integers(4, 9)):
        left, top, width, height = random.uniform(0.05, [0.85, 0.8, 0.4, 0.5]) * _SIDE
        pen.rectangle((left, top, left + width, top + height), colour(), "black")
    if random.random() < 0.5:  # A lamp, so that bright and warm is not yet fire.
        x, y, radius = random.uniform([0.1, 0.1, 0.03], [0.9, 0.5, 0.08]) * _SIDE
        pen.circle((x, y), radius, (255, 225, 150))
    if fire:
        _draw_flames(pen, random)
    return scene.filter(ImageFilter.GaussianBlur(0.8))


def _draw_flames(pen: ImageDraw.ImageDraw, random: np.random.Generator) -> None:
    x, base, size = random.uniform([0.2, 0.55, 0.2], [0.8, 0.95, 0.5]) * _SIDE
    across = np.linspace(-1, 1, 11)
    for layer, colour in enumerate(_FLAME_COLOURS):
        scale = size * (1 - 0.3 * layer)
        tongues = np.where(np.arange(across.size) % 2, random.uniform(0.7, 1.2, across.size), 0.4)
        heights = scale * tongues * (1 - across**2)
        outline = np.column_stack([x + across * scale / 2, base - heights])
        pen.polygon(outline.ravel().tolist(), colour)
