"""A site to try the console on: two synthetic cameras, which upload their pictures to folders."""

import math
import time
from pathlib import Path

from PIL import Image

from fedfire.console.demo_scene import ROOMS, room_frame
from fedfire.core.storage import write_atomically
from fedfire.model.detector.detector import Detector, logit_of, probability
from fedfire.watch.health.worker import Worker
from fedfire.watch.pictures.snapshots import pixels_of, snapshot_jpeg
from fedfire.watch.scoring.frame_scorer import score

BURNING_ROOM = "storeroom"
_PERIOD_SECONDS = 90
_IGNITION_SECONDS = 15
_GROWING_SECONDS = 4
_BURNING_SECONDS = 25
_FRAME_SECONDS = 0.3
_SITE = """\
# A demonstration site. Its cameras are synthetic, and a fire comes and goes in the storeroom.
site = "demo"
log = "events.jsonl"

[cameras.storeroom]
source = "cameras/storeroom"
follow = true
smoke = false
threshold = {storeroom:.15g}    # Fitted to these drawings. It says nothing about real fires.

[cameras.office]
source = "cameras/office"
follow = true
smoke = false
threshold = {office:.15g}
"""


def write_demo_site(config: Path, detector: Detector) -> None:
    """A model that never saw such drawings gets thresholds between its scores for them."""

    def logits(room: str, fire: float) -> list[float]:
        frames = (pixels_of(_jpeg(room, number, fire)) for number in range(0, 24, 8))
        return [logit_of(score(detector, pixels)) for pixels in frames]

    calm = {room: max(logits(room, 0)) for room in ROOMS}
    burning = min(logits(BURNING_ROOM, 1))
    margin = max(0.1, (burning - calm[BURNING_ROOM]) / 2)
    thresholds = {room: probability(logit + margin) for room, logit in calm.items()}
    thresholds["office"] = max(thresholds["office"], detector.info.threshold)
    write_atomically(config, _SITE.format_map(thresholds).encode())


class DemoCameras:
    """The two cameras. They upload from the moment that this is made."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "cameras"
        self._began = time.monotonic()
        self._number = 0
        self._upload()
        self._worker = Worker("demo cameras", self._upload)
        self._worker.start()

    def close(self) -> None:
        self._worker.stop(2)

    def _upload(self) -> float:
        age = math.fmod(time.monotonic() - self._began, _PERIOD_SECONDS) - _IGNITION_SECONDS
        fire = min(1, 0.3 + age / _GROWING_SECONDS) if 0 < age < _BURNING_SECONDS else 0
        self._number += 1
        for room in ROOMS:
            jpeg = _jpeg(room, self._number, fire if room == BURNING_ROOM else 0)
            write_atomically(self._folder / room / "picture.jpg", jpeg)
        return _FRAME_SECONDS


def _jpeg(room: str, number: int, fire: float) -> bytes:
    return snapshot_jpeg(Image.fromarray(room_frame(room, number, fire)))
