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
from fedfire.model.recipes import FIRE_OUTPUTS, SMOKE_OUTPUTS, Recipe, recipe_for

LOGIT = FIRE_OUTPUTS.logit
SENSITIVITY = "sensitivity"  # The output with that logit's gradient by the features.

_MAX_LOGIT = 30  # Beyond it, a double cannot tell a probability from one.


class DetectorInfo(Record):
    """The record in a detector's metadata: its thresholds, and where it came from.

    ``training`` has the run's settings, a digest of its images and its results, but no path.
    Only a detector that knows smoke has a ``smoke_threshold``.
    """

    fedfire: str
    threshold: float
    model_sha256: str
    synthetic: bool
    backbone: BackboneInfo
    training: dict[str, JsonValue]
    smoke_threshold: float | None = Field(None, exclude_if=lambda threshold: threshold is None)

    @property
    def recipe(self) -> Recipe:
        return recipe_for(self.backbone.name)


@dataclass(frozen=True)
class Prediction:
    """A detector's answer for one picture. Smoke is None unless the detector knows it."""

    probability: float
    fire: bool
    smoke_probability: float | None = None
    smoke: bool | None = None


class Logits(NamedTuple):
    """The log-odds of flames and of smoke."""

    fire: float
    smoke: float


class Look(NamedTuple):
    """What a detector says of a picture, and the features that it says it of."""

    logits: Logits
    features: Vector


class Detector:
    """A model that is ready to score pictures.

    An ``image`` is RGB, of shape (height, width, 3) and any size.
    """

    def __init__(self, graph: Path | bytes, origin: Path) -> None:
        self._session, self.info = open_graph(graph, DetectorInfo, origin)
        self._is_retired = False

    @property
    def has_verifier(self) -> bool:
        return self.info.backbone.has_verifier

    def retire(self) -> None:
        """End, from another thread, any long work with this detector at its next image."""
        self._is_retired = True

    def predict(self, image: Pixels) -> Prediction:
        hazards = self.info.recipe.outputs
        names = [name for hazard in hazards for name in (hazard.probability, hazard.alarm)]
        values: list[Any] = [output.item() for output in self.outputs(image, *names)]
        return Prediction(*values)

    def screen(self, image: Pixels) -> Logits:
        """What a two-stage detector's screener says."""
        fire, smoke = self.outputs(image, FIRE_OUTPUTS.logit, SMOKE_OUTPUTS.logit, verify=False)
        return Logits(fire.item(), smoke.item())

    def verify(self, image: Pixels) -> Logits:
        """What a two-stage detector's verifier says, in about twenty times as long."""
        fire, smoke = self.outputs(image, FIRE_OUTPUTS.logit, SMOKE_OUTPUTS.logit)
        return Logits(fire.item(), smoke.item())

    def look(self, image: Pixels, *, verify: bool = True) -> Look:
        names = [hazard.logit for hazard in self.info.recipe.outputs]
        features, fire, *smoke = self.outputs(image, FEATURES, *names, verify=verify)
        smoke_logit = smoke[0].item() if smoke else -math.inf
        return Look(Logits(fire.item(), smoke_logit), features[0])

    def outputs(self, image: Pixels, *names: str, verify: bool = True) -> list[Matrix]:
        """The graph's outputs with these names."""
        if self._is_retired:
            raise CancelledError
        inputs = {IMAGE: image}
        if self.has_verifier:
            inputs[VERIFY] = np.array(verify)
        values: list[Matrix] = self._session.run(list(names), inputs)
        return values


def probability(logit: float) -> float:
    """As a double, so that thresholds near one still mean something."""
    clipped = max(-_MAX_LOGIT, min(_MAX_LOGIT, logit))
    return 1 / (1 + math.exp(-clipped))


def logit_of(probability: float) -> float:
    return math.log(probability / (1 - probability)) if probability < 1 else math.inf
