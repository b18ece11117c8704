"""Learns the decision from replayed clips: what a watch would have done, under any weights.

The verifier's looks do not depend on the decision, so one replay serves every trial of it.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from fedfire.model.motion.decision import Case, Decision, FlameEvidence, SmokeEvidence
from tools.starter.clips import Clip
from tools.starter.replays import CAMERA, Replay, Row

_SECONDS_TO_FIND_AT_ONCE = 1.1
_STRETCH_FRAMES = 40  # Ordinary footage counts by stretches, each of which may alarm once.
_STILL_FALSE_SHARE = 0.01
_MOVING_CASE: dict[Case, Case] = {"still-frame": "frame", "still-close-up": "close-up"}
_PENALTY = 0.03
_SHARPNESS = 1.5

# Costs, in missed composites. The ordinary clips were chosen to be hard, and rooms are not.
_REAL_HAZARD_COST = 3.0
_FALSE_ALARM_COST = {"fire": 8.0, "smoke": 2.0}
_OUTDOORS = 0.2  # How much a false alarm counts among waves and foliage.
_MAX_LOSS = 4  # What no weights can get right must not bend them.

# More of these can only speak for a hazard, and more of those only against it.
_FOR = {"flicker", "weakest_flicker", "last_flicker", "age", "novelty", "growth", "is_confirmed"}
_FOR |= {"screened", "veiled", "spreading", "billowing"}
_AGAINST = {"wander", "changed"}
# Only real fires teach what a whole frame of fire is, and they are too few for more than these.
_OF_THE_FRAME = {"flicker", "screened", "is_confirmed"}


def fit_decision(replays: Sequence[Replay]) -> Decision:
    ordinary = [replay for replay in replays if replay.clip.label == "none"]
    biases: dict[Case, float] = {}
    for still, moving in _MOVING_CASE.items():
        verdicts = {row.verdict for one in ordinary for row in one.rows if row.case == moving}
        biases[still] = -max(0, float(np.quantile(list(verdicts), 1 - _STILL_FALSE_SHARE)))

    weights: dict[Case, dict[str, float]] = {}
    for hazard in _FALSE_ALARM_COST:
        problem = _Problem(replays, hazard, biases)
        for case, (*learnt, bias) in zip(problem.cases, problem.fit().tolist(), strict=True):
            weights[case] = dict(zip(problem.fields, np.round(learnt, 4).tolist(), strict=True))
            biases[case] = bias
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
        relevance: list[float] = []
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
                starts = range(offset, end, _STRETCH_FRAMES)
                stretches += [range(start, min(start + _STRETCH_FRAMES, end)) for start in starts]
                relevance += [1 if clip.is_indoors else _OUTDOORS] * len(starts)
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
        self._missed_costs = torch.where(torch.tensor(are_real), _REAL_HAZARD_COST, 1.0)
        self._false_costs = _FALSE_ALARM_COST[hazard] * torch.tensor(relevance)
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
        optimizer = torch.optim.Adam([scaled], 0.05)
        for _ in range(250):
            found, at_once, false = (_SHARPNESS * level for level in self.levels(unscaled(scaled)))
            missed = _loss(-found) + 0.3 * _loss(-at_once)
            loss = self._missed_costs @ missed + self._false_costs @ _loss(false)
            loss = loss / self._missed_costs.sum() + _PENALTY * scaled[:, :-1].square().sum()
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

    def _level_by_frame(self, parameters: torch.Tensor) -> torch.Tensor:
        logits = self._verdicts + (self._values * parameters[self._case]).sum(dim=1)
        nothing = torch.full((self._length,), -30.0, dtype=torch.float64)
        frames = nothing.scatter_reduce(0, self._frames, logits, "amax")
        padded = torch.cat([nothing[: CAMERA.window_frames - 1], frames])
        windows = padded.unfold(0, CAMERA.window_frames, 1)
        return windows.topk(CAMERA.alarm_frames, dim=1).values[:, -1]


def _loss(margins: torch.Tensor) -> torch.Tensor:
    """The logistic loss, which levels off."""
    return _MAX_LOSS * torch.tanh(torch.nn.functional.softplus(margins).float() / _MAX_LOSS)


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
