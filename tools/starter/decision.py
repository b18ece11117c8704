"""Learns the decision from replayed clips: what a watch would have done, under any weights.

The verifier's looks do not depend on the decision, so one replay serves every trial of it.
"""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from fedfire.core.progress import track
from fedfire.core.storage import file_sha256, write_atomically
from fedfire.data.media.box import Box
from fedfire.model.detector.detector import Detector
from fedfire.model.motion.decision import Case, Decision, FlameEvidence, SmokeEvidence
from fedfire.model.motion.network import MotionNetwork
from fedfire.watch.cameras.mask import Mask
from fedfire.watch.scoring.frame_scorer import FrameScorer
from fedfire.watch.scoring.scorer import ScoreRequest
from fedfire.watch.settings import Camera
from fedfire.watch.sources.recordings import frames_in
from tools.starter.clips import Clip

CAMERA = Camera.model_validate({"source": "clip"})

_SECONDS_TO_FIND = 6
_SECONDS_TO_FIND_AT_ONCE = 1.1
_SECONDS_TO_FIND_SMOKE = 12
_MAX_ORDINARY_SECONDS = 90
_STRETCH_FRAMES = 40  # Ordinary footage counts by stretches, each of which may alarm once.
_STILL_FALSE_SHARE = 0.01
_MOVING_CASE: dict[Case, Case] = {"still-frame": "frame", "still-close-up": "close-up"}
_PENALTY = 1e-2
_MISTAKE_COST = 3  # Of a false alarm in one stretch, in missed composites.

# More of these can only speak for a hazard, and more of those only against it.
_FOR = {"flicker", "weakest_flicker", "last_flicker", "age", "novelty", "growth", "is_confirmed"}
_FOR |= {"veiled", "spreading", "billowing"}
_AGAINST = {"wander", "changed"}
# Only real fires teach what a whole frame of fire is, and they are too few for more than these.
_OF_THE_FRAME = {"flicker", "is_confirmed"}

log = logging.getLogger(__name__)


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
            write_atomically(file, json.dumps(_played(clip, detector, network)).encode())
        seconds, rows = json.loads(file.read_bytes())
        rows = [Row(frame, case, Box(*box), *rest) for frame, case, box, *rest in rows]
        replays.append(Replay(clip, seconds, rows))
    return replays


def _played(
    clip: Clip, detector: Detector, network: MotionNetwork
) -> tuple[list[float], list[object]]:
    ends = {"fire": clip.onset + _SECONDS_TO_FIND, "smoke": clip.onset + _SECONDS_TO_FIND_SMOKE}
    scorer = FrameScorer(Mask([]), network=network, decision=Decision())
    converter = VideoReformatter()
    seconds: list[float] = []
    rows: list[object] = []
    first = None
    for number, frame in enumerate(frames_in(clip.path, CAMERA)):
        first = frame.seconds or 0 if first is None else first
        seconds.append((frame.seconds or 0) - first)
        score = scorer.score(ScoreRequest(frame, frame.pixels(converter), detector, 0.5))
        for case, box, verdict, evidence, _ in score.candidates:
            rows.append([number, case, box, verdict, [float(value) for value in evidence]])
        if seconds[-1] >= ends.get(clip.label, _MAX_ORDINARY_SECONDS):
            break
    return seconds, rows


def fit_decision(replays: Sequence[Replay], false_alarms_an_hour: Mapping[str, float]) -> Decision:
    """With the biases at which the ordinary clips among the replays alarm that often."""
    ordinary = [replay for replay in replays if replay.clip.label == "none"]
    biases: dict[Case, float] = {}
    for still, moving in _MOVING_CASE.items():
        verdicts = {row.verdict for one in ordinary for row in one.rows if row.case == moving}
        biases[still] = -max(0, float(np.quantile(list(verdicts), 1 - _STILL_FALSE_SHARE)))

    hours = sum(replay.seconds[-1] for replay in ordinary if replay.seconds) / 3600
    weights: dict[Case, dict[str, float]] = {}
    for hazard, rate in false_alarms_an_hour.items():
        allowed = round(rate * hours)
        problem = _Problem(replays, hazard, biases)
        parameters = problem.fit()
        highest = problem.ordinary_levels(parameters)[: allowed + 2]
        # Midway between the last clip that may alarm and the first that may not.
        threshold = float(highest[max(0, allowed - 1) : allowed + 1].mean())
        found = float((problem.levels(parameters)[0] >= threshold).float().mean())
        log.info("%s: %.0f%% found, with %d false in %.1f h.", hazard, 100 * found, allowed, hours)
        for case, (*learnt, bias) in zip(problem.cases, parameters.tolist(), strict=True):
            weights[case] = dict(zip(problem.fields, np.round(learnt, 4).tolist(), strict=True))
            biases[case] = bias - threshold
    return Decision(biases={case: round(bias, 4) for case, bias in biases.items()}, weights=weights)


class _Problem:
    """One hazard's replays as arrays, on which the alarm rule can be differentiated."""

    def __init__(self, replays: Sequence[Replay], hazard: str, still: dict[Case, float]) -> None:
        is_fire = hazard == "fire"
        self.cases: list[Case] = ["close-up", "frame"] if is_fire else ["smoke"]
        self.fields = FlameEvidence._fields if is_fire else SmokeEvidence._fields
        blank = (0.0,) * (len(self.fields) + 1)

        rows = []
        found: list[range] = []
        found_at_once: list[range] = []
        stretches: list[range] = []
        self._clips: list[range] = []
        are_real: list[bool] = []
        offset = 0
        for one in replays:
            clip = one.clip
            if clip.label not in ("none", hazard):
                continue
            offset += CAMERA.window_frames  # So that no window spans two clips.
            times = np.array(one.seconds)
            for row in one.rows:
                if (row.case == "smoke") == is_fire or not _counts(row, clip, times[row.frame]):
                    continue
                if row.case in self.cases:
                    values = (*row.evidence, 1.0)
                    rows.append(
                        (offset + row.frame, self.cases.index(row.case), row.verdict, *values)
                    )
                else:
                    rows.append((offset + row.frame, 0, row.verdict + still[row.case], *blank))

            end = offset + len(times)
            if clip.label == "none":
                self._clips.append(range(offset, end))
                starts = range(offset, end, _STRETCH_FRAMES)
                stretches += [range(start, min(start + _STRETCH_FRAMES, end)) for start in starts]
            else:
                onset = offset + int((times < clip.onset).sum())
                soon = offset + int((times <= clip.onset + _SECONDS_TO_FIND_AT_ONCE).sum())
                found.append(range(onset, end))
                are_real.append(not clip.is_composite)
                found_at_once.append(range(onset, soon if clip.onset == 0 else end))
            offset = end

        table = torch.tensor(rows, dtype=torch.float64)
        self._frames = table[:, 0].long()
        self._case = table[:, 1].long()
        self._verdicts = table[:, 2]
        self._values = table[:, 3:]
        self._length = offset
        # The few real fires count as much as all the composites.
        is_real = torch.tensor(are_real)
        real_weight = (~is_real).sum() / is_real.sum().clamp(min=1) if is_fire else 1.0
        self._weights = torch.where(is_real, real_weight, 1.0)
        self._bags = [_indices(bags) for bags in (found, found_at_once, stretches)]

    def fit(self) -> torch.Tensor:
        """A row for each case: its weights, and then its bias."""
        spread = self._values.std(dim=0).clamp(min=0.05)
        spread[-1] = 1
        mean = self._values.mean(dim=0)
        mean[-1] = 0
        lowest = torch.tensor([0 if name in _FOR else -np.inf for name in (*self.fields, "")])
        highest = torch.tensor([0 if name in _AGAINST else np.inf for name in (*self.fields, "")])

        is_learnt = torch.tensor(
            [
                [case != "frame" or name in _OF_THE_FRAME for name in self.fields] + [True]
                for case in self.cases
            ]
        )

        def unscaled(scaled: torch.Tensor) -> torch.Tensor:
            parameters = scaled / spread * is_learnt
            bias = parameters[:, -1] - parameters @ mean
            return torch.cat([parameters[:, :-1], bias[:, None]], dim=1)

        scaled = torch.zeros(len(self.cases), len(spread), dtype=torch.float64, requires_grad=True)
        log_sharpness = torch.tensor(-0.5, requires_grad=True)
        optimizer = torch.optim.Adam([scaled, log_sharpness], 0.05)
        softplus = torch.nn.functional.softplus
        for _ in range(400):
            sharpness = log_sharpness.exp()
            found, at_once, false = (sharpness * level for level in self.levels(unscaled(scaled)))
            # A hazard that nothing proposed is lost under any weights, and must not bend them.
            missed = softplus(-found).clamp(max=5) + 0.3 * softplus(-at_once).clamp(max=5)
            mistaken = _MISTAKE_COST * softplus(false).sum()
            loss = ((self._weights * missed).sum() + mistaken) / self._weights.sum()
            loss = loss + _PENALTY * (sharpness * scaled[:, :-1]).square().sum()
            optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            with torch.no_grad():
                scaled.clamp_(lowest.double(), highest.double())
        return unscaled(scaled.detach())

    def levels(self, parameters: torch.Tensor) -> list[torch.Tensor]:
        """The highest threshold at which each alarms: hazards, those at once, and the rest."""
        level = self._level_by_frame(parameters)
        return [level[bags].amax(dim=1) for bags in self._bags]

    def ordinary_levels(self, parameters: torch.Tensor) -> torch.Tensor:
        """The same for each ordinary clip, the highest first."""
        level = self._level_by_frame(parameters)
        return level[_indices(self._clips)].amax(dim=1).sort(descending=True).values

    def _level_by_frame(self, parameters: torch.Tensor) -> torch.Tensor:
        logits = self._verdicts + (self._values * parameters[self._case]).sum(dim=1)
        nothing = torch.full((self._length,), -30.0, dtype=torch.float64)
        frames = nothing.scatter_reduce(0, self._frames, logits, "amax")
        padded = torch.cat([nothing[: CAMERA.window_frames - 1], frames])
        windows = padded.unfold(0, CAMERA.window_frames, 1)
        return windows.topk(CAMERA.alarm_frames, dim=1).values[:, -1]


def _counts(row: Row, clip: Clip, seconds: float) -> bool:
    """Of a burning clip, only what is on its flames may find them."""
    if clip.label != "fire" or not clip.box:
        return True
    if not row.case.endswith("close-up"):
        return not clip.is_composite
    return seconds >= clip.onset and row.box.overlaps(clip.box)


def _indices(bags: Sequence[range]) -> torch.Tensor:
    """A row for each bag, filled up with frame zero, which lies before the first clip."""
    table: NDArray[np.int64] = np.zeros((len(bags), max(map(len, bags))), np.int64)
    for row, bag in enumerate(bags):
        table[row, : len(bag)] = bag
    return torch.from_numpy(table)
