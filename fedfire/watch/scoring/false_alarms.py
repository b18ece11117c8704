"""Follows the verdicts in the site's examples, and has the active model look at the false ones."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from fedfire.data.dataset.examples import Example, read_examples
from fedfire.data.media.box import WHOLE, Box
from fedfire.data.media.images import UnreadableImageError
from fedfire.model.detector.detector import Detector
from fedfire.watch.health.worker import Worker
from fedfire.watch.scoring.corrections import FalseAlarm
from fedfire.watch.scoring.frame_scorer import FrameScorer, close_up
from fedfire.watch.sources.frames import still_frame

_VERDICTS_A_CAMERA, _FRAMES_A_VERDICT = 50, 3
_POLL_SECONDS, _STOP_SECONDS = 0.5, 30


class FalseAlarmMemory:
    """It reads the folder and keeps nothing else, so a verdict that is changed is forgotten."""

    def __init__(self, folder: Callable[[], Path], detector: Callable[[], Detector]) -> None:
        self._folder, self._detector = folder, detector
        self._version: object = None
        self._wanted: list[Example] = []
        self._seen: dict[tuple[str, str, int], list[FalseAlarm]] = {}
        self._known: Mapping[tuple[str, str], Sequence[FalseAlarm]] = {}
        self.worker = Worker("verdicts", self.catch_up, stuck_seconds=math.inf)

    def of(self, camera: str, detector: Detector) -> Sequence[FalseAlarm]:
        return self._known.get((camera, detector.info.model_sha256), ())

    def close(self) -> None:
        """It waits for the thread, since ONNX Runtime aborts if Python exits under it."""
        self.worker.stop(_STOP_SECONDS)

    def catch_up(self) -> float:
        """One verdict at a time and the newest first, so that the cameras lose little."""
        folder, detector = self._folder(), self._detector()
        if (version := (folder, _version(folder))) != self._version:
            self._version, self._wanted = version, _newest_false(read_examples(folder))
        model = detector.info.model_sha256
        wanted = {(model, own.id, len(own.frames)): own for own in self._wanted}
        if new := next((key for key in wanted if key not in self._seen), None):
            self._seen[new] = list(false_alarms_of(wanted[new], folder, detector))
        self._seen = {key: self._seen[key] for key in wanted if key in self._seen}
        known = defaultdict[tuple[str, str], list[FalseAlarm]](list)
        for key, alarms in self._seen.items():
            known[wanted[key].camera, model] += alarms
        self._known = dict(known)
        return _POLL_SECONDS


def false_alarms_of(example: Example, folder: Path, detector: Detector) -> Iterator[FalseAlarm]:
    """The whole frame and the close-up of its box, since either may have raised the alarm."""
    scorer = FrameScorer(example.mask)
    frames = zip(example.frames, example.images(folder), strict=True)
    step = math.ceil(len(example.frames) / _FRAMES_A_VERDICT) or 1
    for frame, path in list(frames)[::step]:
        with suppress(UnreadableImageError):
            pixels = scorer.masked(scorer.pixels(still_frame(path)))
            near = frame.box and close_up(detector, Box(*frame.box), pixels)
            for view in filter(None, [WHOLE, near]):
                yield FalseAlarm(example.hazard, view, detector.look(view.crop(pixels)))


def _version(folder: Path) -> set[tuple[str, int]]:
    """A verdict's folder changes with each of its files."""
    with suppress(OSError):
        return {(own.name, own.stat().st_mtime_ns) for own in (folder / "no_fire").iterdir()}
    return set()


def _newest_false(examples: Sequence[Example]) -> list[Example]:
    counts, kept = defaultdict[str, int](int), []
    for example in reversed(examples):
        if example.verdict == "false" and counts[example.camera] < _VERDICTS_A_CAMERA:
            counts[example.camera] += 1
            kept.append(example)
    return kept
