"""Moving flames from a user's videos or images, to lay into a camera's footage."""

import logging
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image

from fedfire.core.arrays import Pixels
from fedfire.core.errors import FedfireError
from fedfire.data.media.box import Box
from fedfire.data.media.decoding import SourceError
from fedfire.data.media.images import is_image_name
from fedfire.model.augment.flames import (
    FRAMES,
    LONGEST_SIDE,
    MIN_PIXELS,
    Flame,
    cut_flame,
    laid_in,
    swayed,
)
from fedfire.model.backbones.runtime import NEUTRAL, SIDE
from fedfire.model.detector.detector import Detector
from fedfire.watch.scoring.frame_scorer import score
from fedfire.watch.settings import Camera
from fedfire.watch.sources.recordings import frames_in, media_in

RATE = 10
_MAX_FLAMES, _MAX_FILES = 24, 200

log = logging.getLogger(__name__)


def flame_from(paths: Sequence[Path], detector: Detector) -> Flame:
    """From a video, or from an image, whose flame is made to sway and flicker.

    Cutting by colour also gives hands and lamps, so of several the detector picks the clearest.
    """

    def clearness(flame: Flame) -> float:
        plain = np.full((SIDE, SIDE, 3), NEUTRAL, np.uint8)
        return score(detector, laid_in(plain, flame, 0, Box(0.2, 0.2, 0.8, 0.8)))

    files = (file for path in paths for file in (media_in(path) if path.is_dir() else [path]))
    flames = islice(filter(None, map(flame_in, islice(files, _MAX_FILES))), _MAX_FLAMES)
    if not (flame := max(flames, key=clearness, default=None)):
        raise FedfireError(
            f"No bright flame of {MIN_PIXELS} pixels or more was found in {paths[0]}; name a "
            "video that begins with one, or other images."
        )
    return flame


def flame_in(file: Path) -> Flame | None:
    try:
        pictures = list(islice(_small_pictures(file), FRAMES))
    except SourceError as error:
        log.warning("Skipped %r: %s.", str(file), error)
        return None
    pictures = list(takewhile(lambda own: own.shape == pictures[0].shape, pictures))
    if not (cut := cut_flame(pictures)):
        return None
    return [swayed(cut[0], n) for n in range(FRAMES)] if is_image_name(file.name) else cut


def _small_pictures(file: Path) -> Iterator[Pixels]:
    converter = VideoReformatter()
    for frame in frames_in(file, Camera(source="flames", rate=RATE, close_up=False)):
        (image := Image.fromarray(frame.pixels(converter))).thumbnail((LONGEST_SIDE,) * 2)
        yield np.asarray(image)
