"""How a trained head does on the test split of the fire task."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from fedfire.core.arrays import Matrix, Vector
from fedfire.core.determinism import one_thread
from fedfire.data.dataset.manifest import Entry, Manifest, class_numbers
from fedfire.model.augment.views import PLAIN
from fedfire.model.backbones.backbone import Backbone
from fedfire.model.backbones.cache import cached_features
from fedfire.model.heads.examples import FIRE
from fedfire.model.heads.head import Head
from fedfire.model.heads.metrics import Rates, SmokeRates, rates_by_source
from fedfire.model.heads.two_stage_head import TwoStageHead
from fedfire.training.settings.experiment import Experiment
from fedfire.training.tasks.base import Performance


@dataclass(frozen=True)
class Evaluation:
    """A head with its weights, to be tested at the thresholds of the ``settings``."""

    backbone: Backbone
    head: Head | TwoStageHead
    weights: Vector
    settings: Experiment

    def performance(self, manifest: Manifest, *, is_composite: bool) -> Performance:
        images = manifest.split("test")
        labels = class_numbers(images)
        alarms = self._fire_scores(images, PLAIN) >= self.settings.threshold
        found_fires = list(compress(images, alarms & (labels == FIRE)))
        return Performance(
            test=Rates.of(alarms, labels) if images else None,
            test_by_source=rates_by_source(alarms, labels, [entry.source for entry in images]),
            synthetic=manifest.synthetic,
            smoke=self._smoke_rates(manifest.split("test", ["no_fire", "smoke"])),
            composite=is_composite,
            backdoor_success=self._backdoor_success(found_fires),
        )

    def _smoke_rates(self, images: Sequence[Entry]) -> SmokeRates | None:
        threshold = self.settings.smoke_threshold
        if threshold is None or not images:
            return None
        features = self._features(images, PLAIN)
        with one_thread():
            alarms = self.head.smoke(self.weights, features) >= threshold
        return SmokeRates.of(alarms, class_numbers(images))

    def _backdoor_success(self, found_fires: Sequence[Entry]) -> float | None:
        """The share of these fires that raise no alarm in the view of a planned backdoor."""
        view = self.settings.attack_plan.hidden_view
        if not (found_fires and view):
            return None
        return float(np.mean(self._fire_scores(found_fires, view) < self.settings.threshold))

    def _fire_scores(self, images: Sequence[Entry], view: str) -> Vector:
        features = self._features(images, view)
        with one_thread():
            return self.head.fire(self.weights, features)

    def _features(self, images: Sequence[Entry], view: str) -> Matrix:
        return cached_features(self.backbone, images, [view])[:, 0]
