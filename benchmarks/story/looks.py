"""The features of what a watch may look at in a clip, so that any head scores it in a moment.

Each second gives the whole frame, and close-ups of the two places that flicker most.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image

from fedfire.core.arrays import Doubles, Integers, Matrix
from fedfire.data.media.box import WHOLE, Box
from fedfire.data.media.close_ups import close_up
from fedfire.model.backbones.backbone import Backbone
from fedfire.model.motion.decision import NoEvidence, shipped_decision
from fedfire.model.motion.network import shipped_network
from fedfire.model.motion.window import MIN_FRAMES
from fedfire.watch.scoring.looks import MIN_FLICKER
from fedfire.watch.scoring.places import Place, Tracker
from fedfire.watch.settings import Camera
from fedfire.watch.sources.frames import Frame
from fedfire.watch.sources.recordings import frames_in

CAMERA = Camera.model_validate({"source": "clip"})
CLOSE_UPS = 2


@dataclass(frozen=True)
class Looks:
    """A clip's looks, a row each. ``frames`` numbers them as a watch scores them, two a second."""

    frames: Integers
    seconds: Doubles
    boxes: Doubles
    features: Matrix
    margins: Doubles  # What a watch takes off each logit.


def looks_at(video: Path, backbone: Backbone, begin: float, end: float, cache: Path) -> Looks:
    file = cache / f"{video.parent.name}-{video.stem}-{begin:g}-{end:g}.npz"
    if not file.exists():
        rows = [
            (number, seconds, box, backbone.features(np.asarray(picture)), -shift)
            for number, seconds, box, picture, shift in _pictures(video, begin, end)
        ]
        cache.mkdir(parents=True, exist_ok=True)
        partial = file.with_name("partial.npz")
        np.savez(partial, *zip(*rows, strict=True))
        partial.replace(file)
    return Looks(*np.load(file).values())


def frames_of(video: Path) -> Iterator[tuple[Frame, Image.Image]]:
    """Each frame that a watch would score, with its picture."""
    converter = VideoReformatter()
    for frame in frames_in(video, CAMERA):
        yield frame, Image.fromarray(frame.pixels(converter))


def _pictures(
    video: Path, begin: float, end: float
) -> Iterator[tuple[int, float, Box, Image.Image, float]]:
    """Each with its frame's number and seconds, its box, and what its motion adds to its logit."""
    decision = shipped_decision()
    tracker = Tracker()
    whole = Place(WHOLE, 0)
    for number, (frame, picture) in enumerate(frames_of(video)):
        seconds = frame.seconds or 0
        if seconds >= end:
            return
        is_looked_at = number % 2 == 0 and seconds >= begin
        if len(frame.window) < MIN_FRAMES:
            if is_looked_at:
                yield number, seconds, WHOLE, picture, decision.shift("still-frame", NoEvidence())
            continue

        motion = shipped_network().measure(frame.window)
        tracker.follow_motion(motion, frame.window[-1], seconds)
        whole.sighted(WHOLE, float(motion.logits.max()), seconds)
        if not is_looked_at:
            continue
        lively = [place for place in tracker.places if place.flicker >= MIN_FLICKER]
        lively.sort(key=lambda place: -place.flicker)
        for place in (whole, *lively[:CLOSE_UPS]):
            view = picture if place is whole else close_up(picture, place.box)
            evidence = place.evidence(motion.moving, seconds)._replace(is_confirmed=1)
            shift = decision.shift("frame" if place is whole else "close-up", evidence)
            if view:
                yield number, seconds, place.box, view, shift
