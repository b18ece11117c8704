"""Turns a camera's frames into scores, with a detector of one stage or two."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from fedfire.arrays import Pixels
from fedfire.vision.box import WHOLE, Box, square
from fedfire.vision.detector import LOGIT, Detector, probability
from fedfire.vision.explain import locate
from fedfire.vision.runtime import NEUTRAL
from fedfire.watch.flicker import THUMBNAIL_SIZE, flickering_spot
from fedfire.watch.frames import Frame

_CLOSE_UP_SHARE = 1 / 8  # Of the frame's shorter side.


@dataclass(frozen=True)
class FrameScore:
    """Probabilities of flames and, if the model knows it, of smoke.

    ``box`` is where the flames are, if ``fire`` reaches the threshold, and ``scored`` is the
    picture that gave that score. With a ``fault``, the screener stands in for the verifier.
    """

    fire: float
    smoke: float | None
    box: Box | None
    scored: Pixels
    fault: str | None = None


class FrameScorer:
    """One camera's. Live cameras share a ``verifier_pool`` of one thread, and never wait for it.

    Without a pool, the same recording always gives the same scores.
    """

    def __init__(
        self, mask: Sequence[Sequence[tuple[float, float]]], verifier_pool: Executor | None = None
    ) -> None:
        self._polygons, self._converter, self._pool = mask, VideoReformatter(), verifier_pool
        self._watched = ~self._drawn(*THUMBNAIL_SIZE)
        self._mask = np.zeros((0, 0, 1), np.bool_)

    def pixels(self, frame: Frame) -> Pixels:
        return frame.pixels(self._converter)

    def score(
        self, detector: Detector, frame: Frame, pixels: Pixels, threshold: float = 1
    ) -> FrameScore:
        return self._in_one_stage(detector, frame, self._masked(pixels), threshold)

    def _in_one_stage(
        self, detector: Detector, frame: Frame, pixels: Pixels, threshold: float
    ) -> FrameScore:
        """The frame, or a close-up of its flicker. One that is enough spares the other."""
        views: list[tuple[float, Box, Pixels]] = []
        if spot := frame.thumbnails and flickering_spot(frame.thumbnails, self._watched):
            box = square(spot, max(1, round(_CLOSE_UP_SHARE * min(pixels.shape[:2]))), pixels)
            views.append((score(detector, near := box.crop(pixels)), box, near))
        if not views or views[0][0] < threshold:
            views.append((score(detector, pixels), WHOLE, pixels))
        fire, box, scored = max(views, key=lambda view: view[0])
        if fire < min(threshold, detector.info.threshold):
            return FrameScore(fire, None, None, scored)
        return FrameScore(fire, None, locate(detector, pixels) if box is WHOLE else box, scored)

    def _masked(self, pixels: Pixels) -> Pixels:
        if not self._polygons:
            return pixels
        if self._mask.shape[:2] != pixels.shape[:2]:
            self._mask = self._drawn(pixels.shape[1], pixels.shape[0])[..., None]
        return np.where(self._mask, np.array(NEUTRAL, np.uint8), pixels)

    def _drawn(self, width: int, height: int) -> NDArray[np.bool_]:
        sheet = Image.new("1", (width, height))
        for polygon in self._polygons:
            ImageDraw.Draw(sheet).polygon([(x * width, y * height) for x, y in polygon], 1)
        return np.asarray(sheet)


def score(detector: Detector, pixels: Pixels) -> float:
    """The probability of flames in one picture."""
    return probability(detector.outputs(pixels, LOGIT)[0].item())
