"""Plays clips as a watch would, and keeps what its scorer weighed and what its verifier saw."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from av.video.reformatter import VideoReformatter

from fedfire.core.arrays import Pixels
from fedfire.core.progress import track
from fedfire.core.storage import file_sha256, write_atomically
from fedfire.data.media.box import Box
from fedfire.model.backbones.runtime import SIDE
from fedfire.model.detector.detector import Detector, Logits
from fedfire.model.motion.decision import Case, Decision
from fedfire.model.motion.network import MotionNetwork
from fedfire.watch.scoring.corrections import Corrections
from fedfire.watch.scoring.scorer import FrameScore
from fedfire.watch.scoring.two_stage_scorer import TwoStageScorer
from fedfire.watch.scoring.verification import VerifierClient
from fedfire.watch.settings import Camera
from fedfire.watch.sources.recordings import frames_in
from tools.starter.clips import Clip

CAMERA = Camera.model_validate({"source": "clip"})

_SECONDS_TO_FIND = {"fire": 8, "smoke": 12}
_MAX_ORDINARY_SECONDS = 40


class Asked(NamedTuple):
    """One look of the verifier."""

    seconds: float
    view: Box
    picture: Pixels
    logits: Logits


class _Notebook(Corrections):
    """No corrections, but a note of each look. ``seconds`` is the time in the clip."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds = 0.0
        self.looks: list[Asked] = []

    def verify(self, detector: Detector, view: Box, picture: Pixels) -> Logits:
        logits = detector.verify(picture)
        self.looks.append(Asked(self.seconds, view, picture, logits))
        return logits


@dataclass(frozen=True)
class Row:
    """One candidate of one frame."""

    frame: int
    case: Case
    box: Box
    verdict: float
    evidence: tuple[float, ...]


@dataclass(frozen=True)
class Replay:
    """A clip's candidates, and the seconds of its frames."""

    clip: Clip
    seconds: list[float]
    rows: list[Row]


def replay(
    clips: Sequence[Clip], detector: Detector, network: MotionNetwork, folder: Path
) -> list[Replay]:
    """What the folder holds already is read instead."""
    replays = []
    for clip in track(clips, "Replaying", len(clips)):
        file = folder / f"{file_sha256(clip.path)}.json"
        if not file.exists():
            write_atomically(file, json.dumps(_candidates(clip, detector, network)).encode())
        seconds, rows = json.loads(file.read_bytes())
        rows = [Row(frame, case, Box(*box), *rest) for frame, case, box, *rest in rows]
        replays.append(Replay(clip, seconds, rows))
    return replays


def looks_at(clip: Clip, detector: Detector, network: MotionNetwork) -> list[Asked]:
    notebook = _Notebook()
    for _ in _scores(clip, detector, network, notebook):
        pass
    return notebook.looks


def _candidates(
    clip: Clip, detector: Detector, network: MotionNetwork
) -> tuple[list[float], list[object]]:
    notebook = _Notebook()
    seconds = []
    rows: list[object] = []
    for number, score in enumerate(_scores(clip, detector, network, notebook)):
        seconds.append(notebook.seconds)
        for case, box, verdict, evidence, _ in score.candidates:
            rows.append([number, case, box, verdict, [float(value) for value in evidence]])
    return seconds, rows


def _scores(
    clip: Clip, detector: Detector, network: MotionNetwork, notebook: _Notebook
) -> Iterator[FrameScore]:
    end = (
        _MAX_ORDINARY_SECONDS if clip.label == "none" else clip.onset + _SECONDS_TO_FIND[clip.label]
    )
    scorer = TwoStageScorer(detector, VerifierClient(None), notebook, network, Decision())
    converter = VideoReformatter()
    shrinker = VideoReformatter()
    first = None
    for frame in frames_in(clip.path, CAMERA):
        now = frame.seconds or 0
        first = now if first is None else first
        notebook.seconds = now - first
        small = partial(frame.square, SIDE, shrinker)
        yield scorer.score(frame.pixels(converter), small, frame.window, now, 1)
        if notebook.seconds >= end:
            return
