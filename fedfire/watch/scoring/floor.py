"""The floor under a learnt model's scores: the starter's own, less a fixed bound.

The site works it out from the starter in its own installation, so no model can take it away.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from fedfire.core.arrays import Doubles, Matrix, Vector
from fedfire.model.detector import heads_file as heads
from fedfire.model.detector.detector import DetectorInfo, logit_of
from fedfire.model.heads.two_stage_head import TwoStageHead

MAX_LOWERING = 3.0  # Of a logit.


@dataclass(frozen=True)
class Floor:
    """The starter's heads, with a ``shift`` that is added to their logits of flames and smoke."""

    head: TwoStageHead
    weights: Vector
    shift: Doubles

    @classmethod
    def under(cls, model: DetectorInfo) -> Self | None:
        """None for a model on other backbones, whose features the starter cannot read."""
        if not model.backbone.has_verifier:
            return None
        starter, info = _read_starter(heads.STARTER_FILE)
        if model.backbone != info.backbone or not isinstance(starter.head, TwoStageHead):
            return None
        # To raise its thresholds would lower every score, so the floor rises with them.
        raised = np.maximum(_thresholds(model) - _thresholds(info), 0)
        return cls(starter.head, starter.weights, raised - MAX_LOWERING)

    def logits(self, features: Matrix) -> tuple[Doubles, Doubles]:
        """The screener's and the verifier's: a row for each picture, with flames and smoke."""
        screener, verifier = self.head.logits(self.weights, features)
        return screener + self.shift, verifier + self.shift


_read_starter = cache(heads.read_heads)


def _thresholds(info: DetectorInfo) -> Doubles:
    return np.array([logit_of(info.threshold), logit_of(info.smoke_threshold or 0.5)])
