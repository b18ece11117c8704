"""A whole detector, from pixels to an alarm, as one ONNX graph."""

from concurrent.futures import CancelledError
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

from fedfire.arrays import Matrix, Pixels
from fedfire.storage import Record
from fedfire.vision.backbone import BackboneInfo
from fedfire.vision.runtime import IMAGE, open_graph

PROBABILITY, ALARM = "fire_probability", "fire"
LOGIT, SENSITIVITY = "fire_logit", "sensitivity"  # The logit's gradient by the features.


class DetectorInfo(Record):
    """``training`` has the run's settings, a digest of its images and its results, but no path."""

    fedfire: str
    threshold: float
    model_sha256: str
    synthetic: bool
    backbone: BackboneInfo
    training: dict[str, JsonValue]


@dataclass(frozen=True)
class Prediction:
    probability: float
    fire: bool


class Detector:
    def __init__(self, graph: Path | bytes, origin: Path) -> None:
        self._session, self.info = open_graph(graph, DetectorInfo, origin)
        self._is_retired = False

    def retire(self) -> None:
        """Ends, from another thread, any long work with this detector at its next image."""
        self._is_retired = True

    def predict(self, image: Pixels) -> Prediction:
        """``image`` is RGB, of shape (height, width, 3) and any size."""
        probability, fire = self.outputs(image, PROBABILITY, ALARM)
        return Prediction(float(probability[0]), bool(fire[0]))

    def outputs(self, image: Pixels, *names: str) -> list[Matrix]:
        if self._is_retired:
            raise CancelledError
        values: list[Matrix] = self._session.run(list(names), {IMAGE: image})
        return values
