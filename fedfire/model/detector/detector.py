"""A whole detector, from pixels to an alarm, as one ONNX graph."""

import math
from concurrent.futures import CancelledError
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field, JsonValue

from fedfire.core.arrays import Matrix, Pixels, Vector
from fedfire.core.storage import Record
from fedfire.model.backbones.backbone import FEATURES, VERIFY, BackboneInfo
from fedfire.model.backbones.runtime import IMAGE, open_graph

PROBABILITY, ALARM = "fire_probability", "fire"
LOGIT, SENSITIVITY = "fire_logit", "sensitivity"  # The logit's gradient by the features.
SMOKE_PROBABILITY, SMOKE, SMOKE_LOGIT = "smoke_probability", "smoke", "smoke_logit"

_LARGEST_LOGIT = 30  # Beyond it, a double cannot tell a probability from one.


class DetectorInfo(Record):
    """``training`` has the run's settings, a digest of its images and its results, but no path.

    Only a two-stage detector knows smoke, and has a ``smoke_threshold``.
    """

    fedfire: str
    threshold: float
    model_sha256: str
    synthetic: bool
    backbone: BackboneInfo
    training: dict[str, JsonValue]
    smoke_threshold: float | None = Field(None, exclude_if=lambda value: value is None)


@dataclass(frozen=True)
class Prediction:
    probability: float
    fire: bool
    smoke_probability: float | None = None
    smoke: bool | None = None


class Logits(NamedTuple):
    fire: float
    smoke: float


class Look(NamedTuple):
    """What a detector says of a picture, and the features that it says it of."""

    logits: Logits
    features: Vector


class Detector:
    """An ``image`` is RGB, of shape (height, width, 3) and any size."""

    def __init__(self, graph: Path | bytes, origin: Path) -> None:
        self._session, self.info = open_graph(graph, DetectorInfo, origin)
        self._is_retired = False

    @property
    def has_verifier(self) -> bool:
        return self.info.backbone.has_verifier

    def retire(self) -> None:
        """Ends, from another thread, any long work with this detector at its next image."""
        self._is_retired = True

    def predict(self, image: Pixels) -> Prediction:
        names = (PROBABILITY, ALARM, SMOKE_PROBABILITY, SMOKE)[: 4 if self.has_verifier else 2]
        values: list[Any] = [value.item() for value in self.outputs(image, *names)]
        return Prediction(*values)

    def screen(self, image: Pixels) -> Logits:
        """What a two-stage detector's screener says."""
        return Logits(*(v.item() for v in self.outputs(image, LOGIT, SMOKE_LOGIT, verify=False)))

    def verify(self, image: Pixels) -> Logits:
        """What a two-stage detector's verifier says, in about twenty times as long."""
        return Logits(*(v.item() for v in self.outputs(image, LOGIT, SMOKE_LOGIT)))

    def look(self, image: Pixels, *, verify: bool = True) -> Look:
        names = (LOGIT, SMOKE_LOGIT) if self.has_verifier else (LOGIT,)
        features, *logits = self.outputs(image, FEATURES, *names, verify=verify)
        fire, smoke = [*(value.item() for value in logits), -math.inf][:2]
        return Look(Logits(fire, smoke), features[0])

    def outputs(self, image: Pixels, *names: str, verify: bool = True) -> list[Matrix]:
        if self._is_retired:
            raise CancelledError
        stage = {VERIFY: np.array(verify)} if self.has_verifier else {}
        values: list[Matrix] = self._session.run(list(names), {IMAGE: image, **stage})
        return values


def probability(logit: float) -> float:
    """As a double, so that thresholds near one still mean something."""
    return 1 / (1 + math.exp(-max(-_LARGEST_LOGIT, min(_LARGEST_LOGIT, logit))))


def logit_of(probability: float) -> float:
    return math.log(probability / (1 - probability)) if probability < 1 else math.inf
