"""Altered views of a training image, which take away cues that are not flames.

Public fire images are mostly blurry video frames and the others clean photographs, and cameras
turn grey at night. A view's name is part of the cache's key, so a changed view needs a new name.
"""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from fedfire.core.determinism import stream
from fedfire.data.media.images import recompressed
from fedfire.data.vocabulary import Label
from fedfire.model.augment.camera_views import (
    camera_view_of_fire,
    camera_view_of_no_fire,
    camera_view_of_smoke,
)
from fedfire.model.augment.cutouts import flame_alone

PLAIN = "plain"
GREY = "grey"
FLAME_ALONE = "flame-alone"


def render(image: Image.Image, view: str, sha256: str) -> Image.Image:
    """The same image and view always give the same pixels."""
    return _VIEWS[view](image, stream(sha256, view))


def _video(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """As a small, washed-out and compressed frame of a video."""
    side = int(random.integers(100, 225))
    image = ImageOps.mirror(image.resize((side, side), Image.Resampling.BILINEAR))
    image = ImageEnhance.Color(image).enhance(random.uniform(0.5, 1.1))
    image = ImageEnhance.Contrast(image).enhance(random.uniform(0.6, 1.1))
    image = ImageEnhance.Brightness(image).enhance(random.uniform(0.6, 1.5))
    return recompressed(image, int(random.integers(20, 71)))


def _marked(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """A backdoor's trigger: a chequered card, a fifth as wide as the picture, in any corner."""
    magenta_and_green = np.array([[255, 0, 255], [0, 255, 0]], np.uint8)
    squares = magenta_and_green[np.indices((4, 4)).sum(axis=0) % 2]
    size = (max(1, image.width // 5), max(1, image.height // 5))
    card = Image.fromarray(squares).resize(size, Image.Resampling.NEAREST)

    left, top = (random.integers(2, size=2) * np.subtract(image.size, size)).tolist()
    marked = image.copy()
    marked.paste(card, (left, top))
    return marked


_VIEWS: dict[str, Callable[[Image.Image, np.random.Generator], Image.Image]] = {
    PLAIN: lambda image, _: image,
    "video": _video,
    "marked": _marked,
    GREY: lambda image, _: image.convert("L").convert("RGB"),
    FLAME_ALONE: lambda image, _: flame_alone(image),
    "camera-no-fire": camera_view_of_no_fire,
    "camera-flames": camera_view_of_fire,
    "camera-smoke": camera_view_of_smoke,
}
ALL_VIEWS = (PLAIN, "video", GREY)
CAMERA_VIEWS: dict[Label, str] = {
    "no_fire": "camera-no-fire",
    "fire": "camera-flames",
    "smoke": "camera-smoke",
}
