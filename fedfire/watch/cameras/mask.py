"""Hides the parts of a camera's picture that its operator wants ignored."""

from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fedfire.core.arrays import Pixels
from fedfire.data.media.images import Polygons, mask_of
from fedfire.model.backbones.runtime import NEUTRAL


class Mask:
    """A camera's mask, for pictures of any size."""

    def __init__(self, polygons: Polygons) -> None:
        self._polygons = polygons
        # A camera's pictures come in three sizes: the frame's, the screener's and the window's.
        self._stencil = lru_cache(3)(partial(mask_of, polygons))

    def apply(self, pixels: Pixels) -> Pixels:
        """The picture with a neutral colour where it is masked."""
        if not self._polygons:
            return pixels
        image = Image.fromarray(pixels)
        image.paste(NEUTRAL if pixels.ndim == 3 else NEUTRAL[0], mask=self._stencil(*image.size))
        return np.asarray(image)

    def watched(self, columns: int, rows: int) -> NDArray[np.bool_]:
        """For a grid over the picture, the cells that are not masked."""
        return ~np.asarray(mask_of(self._polygons, columns, rows))
