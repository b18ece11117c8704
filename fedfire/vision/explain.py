"""Where in a picture a detector sees fire. Each heat map is 224 pixels square.

References: Selvaraju et al., "Grad-CAM", 2017; Zeiler and Fergus, "Visualizing and
Understanding Convolutional Networks", 2014.
"""

from collections import defaultdict
from itertools import product

import numpy as np
from PIL import Image

from fedfire.arrays import Matrix, Vector
from fedfire.vision.backbone import POOLED, VARIANCE_FLOOR
from fedfire.vision.detector import LOGIT, SENSITIVITY, Detector
from fedfire.vision.runtime import SIDE

_PATCH, _STRIDE = 64, 16
_COVER = (124, 116, 104)  # ImageNet's mean, which the backbone sees as zero.


def grad_cam(detector: Detector, image: Image.Image) -> Matrix:
    """The sum of the Grad-CAMs of all the depths that are pooled, each by its direct path."""
    cams = [cam for cam in class_activations(detector, image).values() if cam.size > 1]
    heat: Matrix = np.maximum(np.sum([_enlarged(cam * cam.size) for cam in cams], axis=0), 0)
    return heat


def class_activations(detector: Detector, image: Image.Image) -> dict[str, Matrix]:
    """For each pooled map, its channels weighted by their mean gradients, before the ReLU."""
    backbone = detector.info.backbone
    names = list(dict.fromkeys(block.map for block in backbone.blocks))
    sensitivity, pooled, *maps = detector.outputs(np.asarray(image), SENSITIVITY, POOLED, *names)
    # Each pool spreads a channel's gradient over the map with weights that sum to one.
    totals: dict[str, Vector | float] = defaultdict(float)
    start = 0
    for block in backbone.blocks:
        part = slice(start, start := start + block.size)
        gradient = sensitivity[0, part]
        if backbone.pooling == "pyramid":
            gradient = _before_standardising(gradient, pooled[0, part])
        totals[block.map] += gradient
    return {
        name: np.tensordot(totals[name], values[0], axes=1) / values[0, 0].size
        for name, values in zip(names, maps, strict=True)
    }


def occlusion(detector: Detector, image: Image.Image) -> Matrix:
    """How far the fire logit falls, on average, when a patch covers each place."""
    pixels = np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR))
    whole = detector.outputs(pixels, LOGIT)[0][0]
    falls, counts = np.zeros((2, SIDE // _STRIDE, SIDE // _STRIDE), np.float32)
    corners = range(-_PATCH // 2, SIDE - _PATCH // 2 + 1, _STRIDE)
    for top, left in product(corners, corners):
        covered = pixels.copy()
        covered[_span(top, 1), _span(left, 1)] = _COVER
        cells = _span(top, _STRIDE), _span(left, _STRIDE)
        falls[cells] += whole - detector.outputs(covered, LOGIT)[0][0]
        counts[cells] += 1
    heat: Matrix = np.maximum(_enlarged(falls / counts), 0)
    return heat


def peak(heat: Matrix, size: tuple[int, int]) -> tuple[int, int] | None:
    """The hottest point as (x, y) in a picture of that size, or None if nothing is warm."""
    row, column = divmod(int(heat.argmax()), SIDE)
    x, y = int((column + 0.5) * size[0] / SIDE), int((row + 0.5) * size[1] / SIDE)
    return (x, y) if heat.any() else None


def _before_standardising(gradient: Vector, values: Vector) -> Vector:
    deviation = np.sqrt(values.var() + VARIANCE_FLOOR)
    standard = (values - values.mean()) / deviation
    result: Vector = gradient - gradient.mean() - standard * (gradient * standard).mean()
    return result / np.float32(deviation)


def _span(start: int, unit: int) -> slice:
    return slice(max(start, 0) // unit, (start + _PATCH) // unit)


def _enlarged(heat: Matrix) -> Matrix:
    image = Image.fromarray(heat.astype(np.float32))
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BICUBIC))
