"""What a new model changes for a site, tried on the pictures of its verdicts. It stays there.

The figures are the model's own, without what the verdicts themselves do at their cameras. So they
tell what other cameras and other sites gain too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median

import numpy as np

from fedfire.core.arrays import Doubles, Matrix
from fedfire.data.dataset.verdicts import Example, read_examples
from fedfire.data.media.box import WHOLE
from fedfire.model.detector.bank import FLAME_KINDS
from fedfire.model.detector.detector import Logits, logit_of
from fedfire.model.heads.least_change import with_bias
from fedfire.model.heads.trained import Model
from fedfire.watch.models.model_files import Effect
from fedfire.watch.models.registry import ActiveModel
from fedfire.watch.models.repair import verifier_layers
from fedfire.watch.pictures.verified import read_verified, verified_file
from fedfire.watch.scoring.false_alarms import false_alarms_of
from fedfire.watch.scoring.floor import Floor, floored
from fedfire.watch.settings import Camera

_MAX_VERDICTS = 30  # Of each kind, the latest.
_LOOKS_A_VERDICT = 3


def measure_effect(
    before: ActiveModel, after: ActiveModel, examples: Path, cameras: Mapping[str, Camera]
) -> Effect:
    verdicts = read_examples(examples)
    trial = _Trial(before, after, examples, cameras)
    false_alarms = trial.alarms([verdict for verdict in verdicts if verdict.verdict == "false"])
    fires = trial.alarms([verdict for verdict in verdicts if verdict.verdict != "false"])
    public_before = _public_fires_found(before)
    public_after = _public_fires_found(after) if public_before else []
    return Effect(
        false_alarms=len(false_alarms),
        quiet_before=sum(not old for old, _ in false_alarms),
        quiet=sum(not new for _, new in false_alarms),
        fires=len(fires),
        found_before=sum(old for old, _ in fires),
        found=sum(new for _, new in fires),
        public_fires=len(public_after),
        public_found_before=sum(public_before) if public_after else 0,
        public_found=sum(public_after),
    )


@dataclass(frozen=True)
class _Trial:
    """Two models, and the site whose verdicts they are tried on."""

    before: ActiveModel
    after: ActiveModel
    examples: Path
    cameras: Mapping[str, Camera]

    def alarms(self, verdicts: Sequence[Example]) -> list[tuple[bool, bool]]:
        """Whether each model would raise that alarm. One without a readable picture is left out."""
        alarms = []
        for verdict in verdicts[-_MAX_VERDICTS:]:
            logits = self._logits(verdict)
            if logits is None:
                continue
            then, old, new = logits
            evidence = _other_evidence(verdict, then)
            raised_before = old + evidence >= self._threshold(self.before, verdict)
            alarms.append((raised_before, new + evidence >= self._threshold(self.after, verdict)))
        return alarms

    def _logits(self, verdict: Example) -> tuple[float, float, float] | None:
        """The highest of its pictures: by the model of its time, the old one and the new one.

        The starter stands in for a model of its time that is not the old one.
        """
        hazard = Logits._fields.index(verdict.hazard)
        detector = self.before.detector
        # Those that raised the alarm come first. A kept frame may show another moment.
        verified = len(read_verified(verified_file(verdict, self.examples)))
        count = min(verified or _LOOKS_A_VERDICT, _LOOKS_A_VERDICT)
        seen = list(islice(false_alarms_of(verdict, self.examples, detector), count))
        if not seen:
            return None
        old = np.array([picture.look.logits for picture in seen])
        floor = Floor.under(detector.info)
        new_heads = self.after.detector.heads
        if not (floor and new_heads and Floor.under(self.after.detector.info)):
            looks = islice(false_alarms_of(verdict, self.examples, self.after.detector), len(seen))
            highest = float(old[:, hazard].max())
            return highest, highest, max((each.look.logits[hazard] for each in looks), default=0)

        features = np.array([picture.look.features for picture in seen])
        _, starter = floor.starter_logits(features)
        is_close_up = [picture.view != WHOLE for picture in seen]

        def highest_above_floor(logits: Doubles) -> float:
            rows = zip(logits, starter, is_close_up, strict=True)
            return max(
                float(floored(row, low, is_close_up=near)[hazard]) for row, low, near in rows
            )

        new = _verifier_logits(new_heads, floor.embeddings(features))
        then = old if verdict.model == self.before.sha256 else starter
        return highest_above_floor(then), highest_above_floor(old), highest_above_floor(new)

    def _threshold(self, model: ActiveModel, verdict: Example) -> float:
        """A camera that has gone had the model's own."""
        info = model.detector.info
        camera = self.cameras.get(verdict.camera)
        if verdict.hazard == "fire":
            return logit_of(model.threshold(verdict.camera, camera) if camera else info.threshold)
        threshold = model.smoke_threshold(camera) if camera else info.smoke_threshold
        return logit_of(threshold) if threshold else np.inf


def _other_evidence(verdict: Example, model_logit: float) -> float:
    """What motion and the room added to the alarm's scores. No model changes that."""
    scores = sorted(frame.score for frame in verdict.frames if frame.score is not None)
    if not scores:
        return 0
    return median(map(logit_of, scores[len(scores) // 2 :])) - model_logit


def _public_fires_found(model: ActiveModel) -> list[bool]:
    """For each fire in the starter's bank. Empty on other backbones."""
    floor = Floor.under(model.detector.info)
    heads = model.detector.heads
    if not (floor and floor.bank and heads):
        return []
    fires = floor.bank.of(*FLAME_KINDS)
    starter = _verifier_logits(floor.starter, fires) + floor.shift
    logits = floored(_verifier_logits(heads, fires), starter, is_close_up=True)
    return [bool(is_found) for is_found in logits[:, 0] >= logit_of(heads.threshold)]


def _verifier_logits(heads: Model, embeddings: Matrix) -> Doubles:
    logits: Doubles = with_bias(embeddings) @ verifier_layers(heads).T
    return logits
