"""Scoring pictures."""

from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fedfire.core.arrays import Pixels
from fedfire.core.errors import FedfireError
from fedfire.data.media.images import read_image
from fedfire.model.backbones.names import STARTER
from fedfire.model.detector.detector import Detector, Prediction
from fedfire.training.runs.export import open_detector


def load_detector(model: str | PathLike[str] = STARTER) -> Detector:
    """Open ``starter``, a run, an exported detector or a node's bundle."""
    return open_detector(Path(model))


def predict(detector: Detector, picture: str | PathLike[str] | Image.Image | Pixels) -> Prediction:
    """Score a file, a Pillow image, or RGB bytes of shape (height, width, 3)."""
    if isinstance(picture, str | PathLike):
        picture = read_image(Path(picture))
    elif isinstance(picture, Image.Image):
        picture = ImageOps.exif_transpose(picture).convert("RGB")
    pixels = np.asarray(picture)
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise FedfireError(
            f"A picture of {pixels.dtype} with the shape {pixels.shape} cannot be scored; "
            "pass RGB as uint8, of shape (height, width, 3)."
        )
    return detector.predict(pixels)
