"""Scores a camera's frame: the whole of it without its mask, and a close-up of any flicker."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from fedfire.arrays import Pixels
from fedfire.vision.detector import LOGIT, Detector
from fedfire.vision.runtime import NEUTRAL
from fedfire.watch.flicker import THUMBNAIL_SIZE, flickering_spot
from fedfire.watch.frames import Frame

_CLOSE_UP_SHARE = 1 / 8  # Of the frame's shorter side.
_LARGEST_LOGIT = 30  # Beyond it, a double cannot tell a probability from one.


@dataclass(frozen=True)
class FrameScore:
    """``scored`` is the picture that gave the score."""

    score: float
    scored: Pixels


class FrameScorer:
    def __init__(self, mask: Sequence[Sequence[tuple[float, float]]]) -> None:
        self._polygons, self._converter = mask, VideoReformatter()
        self._watched = ~self._drawn(*THUMBNAIL_SIZE)
        self._mask = np.zeros((0, 0, 1), np.bool_)

    def pixels(self, frame: Frame) -> Pixels:
        return frame.pixels(self._converter)

    def look(
        self, detector: Detector, pixels: Pixels, thumbnails: Sequence[Pixels], enough: float = 1
    ) -> FrameScore:
        """The view with the higher score. A close-up that scores ``enough`` spares the other."""
        masked, results = self._masked(pixels), []
        if spot := thumbnails and flickering_spot(thumbnails, self._watched):
            results.append(FrameScore(score(detector, near := _close_up(masked, *spot)), near))
        if not any(seen.score >= enough for seen in results):
            results.append(FrameScore(score(detector, masked), masked))
        return max(results, key=lambda seen: seen.score)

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
    """The probability of fire, as a double, so that thresholds near one still mean something."""
    logit = float(detector.outputs(pixels, LOGIT)[0][0])
    return 1 / (1 + math.exp(-max(-_LARGEST_LOGIT, min(_LARGEST_LOGIT, logit))))


def _close_up(pixels: Pixels, x: float, y: float) -> Pixels:
    height, width, _ = pixels.shape
    side = max(1, round(_CLOSE_UP_SHARE * min(width, height)))
    top, left = (
        min(max(round(share * length) - side // 2, 0), length - side)
        for share, length in ((y, height), (x, width))
    )
    return np.ascontiguousarray(pixels[top : top + side, left : left + side])
