"""Turns a camera's frames into scores, with a detector of one stage or two."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import Executor
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image

from fedfire.core.arrays import Pixels
from fedfire.data.media.box import WHOLE, Box, square
from fedfire.data.media.images import Polygons, mask_of
from fedfire.model.backbones.runtime import NEUTRAL, SIDE
from fedfire.model.detector.detector import LOGIT, Detector, probability
from fedfire.model.detector.explain import locate
from fedfire.watch.scoring.corrections import Corrections, FalseAlarm
from fedfire.watch.scoring.flicker import THUMBNAIL_SIZE, flickering_spot
from fedfire.watch.scoring.floor import Floor
from fedfire.watch.scoring.scorer import FrameScore as FrameScore
from fedfire.watch.scoring.two_stage_scorer import TwoStageScorer, view_of
from fedfire.watch.sources.frames import Frame

_CLOSE_UP_SHARE = 1 / 8  # Of the frame's shorter side.


class FrameScorer:
    """One camera's. Live cameras share a ``verifier_pool`` of one thread, and never wait for it.

    Without a pool, the same recording always gives the same scores.
    """

    def __init__(self, mask: Polygons, verifier_pool: Executor | None = None) -> None:
        self._polygons, self._converter, self._pool = mask, VideoReformatter(), verifier_pool
        self._watched = ~np.asarray(mask_of(mask, *THUMBNAIL_SIZE))
        self._shrinker, self._mask_of = VideoReformatter(), lru_cache(2)(partial(mask_of, mask))
        self._two_stages: TwoStageScorer | None = None
        self._scene: tuple[str, Path | None] | None = None
        self._scored_at, self._model, self._corrections = -math.inf, "", Corrections()

    def pixels(self, frame: Frame) -> Pixels:
        return frame.pixels(self._converter)

    def score(
        self,
        detector: Detector,
        frame: Frame,
        pixels: Pixels,
        threshold: float = 1,
        false_alarms: Sequence[FalseAlarm] = (),
    ) -> FrameScore:
        if detector.info.model_sha256 != self._model:
            self._model = detector.info.model_sha256
            self._corrections = Corrections(Floor.under(detector.info))
        self._corrections.false_alarms = false_alarms
        if not detector.has_verifier:
            self._two_stages = None
            return self._in_one_stage(detector, frame, self.masked(pixels), threshold)
        # A live camera is one scene, even if it uploads files. Each recorded file is another.
        now = time.monotonic() if self._pool else frame.seconds or 0
        scene = detector.info.model_sha256, None if self._pool else frame.file
        if not self._two_stages or scene != self._scene or now <= self._scored_at:
            self._two_stages = TwoStageScorer(
                detector, self._watched, self._pool, self._corrections
            )
        self._scene, self._scored_at = scene, now
        small = self.masked(frame.square(SIDE, self._shrinker))
        return self._two_stages.score(self.masked(pixels), small, frame.thumbnails, now, threshold)

    def _in_one_stage(
        self, detector: Detector, frame: Frame, pixels: Pixels, threshold: float
    ) -> FrameScore:
        """The frame, or a close-up of its flicker. One that is enough spares the other."""
        views: list[tuple[float, Box, Pixels]] = []
        if spot := frame.thumbnails and flickering_spot(frame.thumbnails, self._watched):
            box = _square_at(spot, pixels)
            views.append((self._fire(detector, box, near := box.crop(pixels)), box, near))
        if not views or views[0][0] < threshold:
            views.append((self._fire(detector, WHOLE, pixels), WHOLE, pixels))
        fire, box, scored = max(views, key=lambda view: view[0])
        if fire < min(threshold, detector.info.threshold):
            return FrameScore(fire, None, None, scored)
        return FrameScore(fire, None, locate(detector, pixels) if box is WHOLE else box, scored)

    def _fire(self, detector: Detector, view: Box, picture: Pixels) -> float:
        if not self._corrections.false_alarms:
            return score(detector, picture)
        return probability(self._corrections.verify(detector, view, picture).fire)

    def masked(self, pixels: Pixels) -> Pixels:
        if not self._polygons:
            return pixels
        masked = Image.fromarray(pixels)
        masked.paste(NEUTRAL, mask=self._mask_of(*masked.size))
        return np.asarray(masked)


def close_up(detector: Detector, box: Box, pixels: Pixels) -> Box | None:
    """The view in which that detector was shown what an alarm's box holds."""
    return view_of(box, pixels) if detector.has_verifier else _square_at(box.centre, pixels)


def _square_at(centre: tuple[float, float], pixels: Pixels) -> Box:
    return square(centre, max(1, round(_CLOSE_UP_SHARE * min(pixels.shape[:2]))), pixels)


def score(detector: Detector, pixels: Pixels) -> float:
    """The probability of flames in one picture."""
    return probability(detector.outputs(pixels, LOGIT)[0].item())
