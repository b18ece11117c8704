"""Flames and smoke: a screener's and a verifier's head, on the cached features of two backbones."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from fedfire.core.arrays import Vector
from fedfire.core.determinism import one_thread
from fedfire.data.dataset.manifest import class_numbers
from fedfire.data.vocabulary import Label
from fedfire.model.augment.views import CAMERA_VIEWS, PLAIN
from fedfire.model.backbones.cache import cached_features
from fedfire.model.detector.detector import DetectorInfo
from fedfire.model.heads.examples import FIRE
from fedfire.model.heads.metrics import SmokeRates
from fedfire.model.heads.two_stage_head import TwoStageHead
from fedfire.privacy.whitening import Coordinates
from fedfire.training.tasks.base import Performance, Provenance
from fedfire.training.tasks.fire import FireTask
from fedfire.training.tasks.fire_files import Model

_MARGIN = 2  # Of a logit.

log = logging.getLogger(__name__)


class TwoStageTask(FireTask):
    @cached_property
    def network(self) -> TwoStageHead:
        info = self.backbone.info
        embedding = info.width - info.screener_width
        return TwoStageHead(info.screener_width, self.settings.hidden, embedding)

    @property
    def opposed_classes(self) -> int:
        return 2

    @cached_property
    def private_coordinates(self) -> Coordinates:
        """A trained model spends its budget on the verifier, which decides each alarm.

        The answer to the public mean stays, or it would drift towards the class with more units.
        The offset gives footage's near misses a gradient that stands out from the noise.
        """
        if not self.start:
            return super().private_coordinates
        layout = self.network.layout
        layout.split(offset := np.zeros(layout.size, np.float32))["verifier.bias"][0] = _MARGIN
        trained = layout.slices["verifier.weight"]
        return Coordinates(self.network, self._public_features, trained, offset)

    def prefetch(self) -> None:
        if not self._manifest.split("train", ["smoke"]):
            log.warning("No training image is labelled smoke, so this model will not find any.")
        super().prefetch()

    def test(self, weights: Vector) -> Performance:
        images = self._manifest.split("test", ["no_fire", "smoke"])
        with one_thread():
            smoke = self.network.smoke(weights, cached_features(self.backbone, images)[:, 0])
        rates = SmokeRates.of(smoke >= (self.settings.smoke_threshold or 1), class_numbers(images))
        return replace(super().test(weights), smoke=rates if images else None)

    def _views(self, label: Label) -> Sequence[str]:
        return PLAIN, CAMERA_VIEWS[label]

    def _info(self, trained: Model, provenance: Provenance) -> DetectorInfo:
        """With the scores of the reference set's fires, which tell what a threshold would miss."""
        fires = self.reference.plain[self.reference.labels == FIRE]
        with one_thread():
            scores = np.sort(trained.head.fire(trained.weights, fires)).astype(float).round(6)
        training = provenance.training | {"fire_scores": scores.tolist()}
        return super()._info(trained, replace(provenance, training=training))
