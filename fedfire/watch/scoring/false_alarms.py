"""Follows the verdicts in the site's examples, and has the active model look at the false ones."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from av.video.reformatter import VideoReformatter

from fedfire.data.dataset.verdicts import Example, read_examples
from fedfire.data.media.box import WHOLE, Box
from fedfire.data.media.images import UnreadableImageError
from fedfire.model.detector.detector import Detector
from fedfire.watch.cameras.mask import Mask
from fedfire.watch.health.worker import Worker
from fedfire.watch.scoring.corrections import FalseAlarm
from fedfire.watch.scoring.frame_scorer import close_up
from fedfire.watch.sources.frames import still_frame

_VERDICTS_A_CAMERA = 50
_FRAMES_A_VERDICT = 3
_POLL_SECONDS = 0.5
_STOP_SECONDS = 30


class _Key(NamedTuple):
    """What a look at a verdict holds for. A verdict gains frames for some seconds."""

    model: str
    verdict: str
    frames: int


class FalseAlarmMemory:
    """Each camera's false alarms, as the active model sees them.

    It reads the folder and keeps nothing else, so a verdict that is changed is forgotten.
    """

    def __init__(self, folder: Callable[[], Path], detector: Callable[[], Detector]) -> None:
        self._folder = folder
        self._detector = detector
        self._folder_version: object = None
        self._verdicts: list[Example] = []
        self._looked_at: dict[_Key, list[FalseAlarm]] = {}
        self._by_camera_and_model: Mapping[tuple[str, str], Sequence[FalseAlarm]] = {}
        self.worker = Worker("verdicts", self.catch_up, stuck_seconds=math.inf)

    def of(self, camera: str, detector: Detector) -> Sequence[FalseAlarm]:
        return self._by_camera_and_model.get((camera, detector.info.model_sha256), ())

    def close(self) -> None:
        """It waits for the thread, since ONNX Runtime aborts if Python exits under it."""
        self.worker.stop(_STOP_SECONDS)

    def catch_up(self) -> float:
        """One verdict at a time and the newest first, so that the cameras lose little."""
        folder = self._folder()
        version = (folder, _version(folder))
        if version != self._folder_version:
            self._verdicts = _newest_false(read_examples(folder))
            self._folder_version = version

        detector = self._detector()
        model = detector.info.model_sha256
        wanted = {
            _Key(model, verdict.id, len(verdict.frames)): verdict for verdict in self._verdicts
        }
        new = next((key for key in wanted if key not in self._looked_at), None)
        if new:
            self._looked_at[new] = list(false_alarms_of(wanted[new], folder, detector))
        self._looked_at = {key: self._looked_at[key] for key in wanted if key in self._looked_at}

        known: dict[tuple[str, str], list[FalseAlarm]] = {}
        for key, false_alarms in self._looked_at.items():
            known.setdefault((wanted[key].camera, model), []).extend(false_alarms)
        self._by_camera_and_model = known
        return _POLL_SECONDS


def false_alarms_of(example: Example, folder: Path, detector: Detector) -> Iterator[FalseAlarm]:
    """The whole frame and the close-up of its box, since either may have raised the alarm."""
    mask = Mask(example.mask)
    converter = VideoReformatter()
    frames = list(zip(example.frames, example.images(folder), strict=True))
    step = max(1, math.ceil(len(frames) / _FRAMES_A_VERDICT))
    for frame, path in frames[::step]:
        try:
            pixels = mask.apply(still_frame(path).pixels(converter))
        except UnreadableImageError:
            continue
        near = close_up(detector, Box(*frame.box), pixels) if frame.box else None
        for view in [WHOLE, near] if near else [WHOLE]:
            yield FalseAlarm(example.hazard, view, detector.look(view.crop(pixels)))


def _version(folder: Path) -> set[tuple[str, int]]:
    """A verdict's folder changes with each of its files."""
    try:
        return {(path.name, path.stat().st_mtime_ns) for path in (folder / "no_fire").iterdir()}
    except OSError:
        return set()


def _newest_false(examples: Sequence[Example]) -> list[Example]:
    counts: Counter[str] = Counter()
    kept = []
    for example in reversed(examples):
        if example.verdict == "false" and counts[example.camera] < _VERDICTS_A_CAMERA:
            counts[example.camera] += 1
            kept.append(example)
    return kept
