"""The fire task: a small head on the cached features of a frozen backbone."""

import logging
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np

from fedfire.core.arrays import Matrix, Vector
from fedfire.core.determinism import one_thread
from fedfire.core.errors import FedfireError
from fedfire.core.linked_files import write_once
from fedfire.core.storage import write_record
from fedfire.data.dataset.manifest import (
    MANIFEST_FILE,
    Entry,
    Manifest,
    located,
)
from fedfire.data.vocabulary import LABELS, LABELS_WITH_SMOKE
from fedfire.model.augment.composites import with_composites
from fedfire.model.augment.cutouts import Cutouts
from fedfire.model.augment.views import FLAME_ALONE
from fedfire.model.backbones.backbone import Backbone
from fedfire.model.backbones.cache import cached_features
from fedfire.model.backbones.catalogue import obtain_backbone
from fedfire.model.detector.detector import Detector, DetectorInfo, logit_of, probability
from fedfire.model.heads.examples import FIRE, NO_FIRE, Examples
from fedfire.model.heads.head import Head
from fedfire.model.heads.metrics import Rates
from fedfire.model.heads.sampling import Sampler
from fedfire.model.heads.trained import Model
from fedfire.model.heads.two_stage_head import TwoStageHead
from fedfire.model.recipes import Recipe
from fedfire.privacy.units import units_of
from fedfire.privacy.whitening import Coordinates
from fedfire.training.settings.experiment import Experiment
from fedfire.training.tasks.base import DrawEpoch, LocalData, Performance, Provenance, Task
from fedfire.training.tasks.fire_division import by_content
from fedfire.training.tasks.fire_evaluation import Evaluation
from fedfire.training.tasks.fire_files import (
    BACKBONE_FILE,
    CUTOUTS_FILE,
    REFERENCE_FILE,
    SEEDS_FILE,
    START_FILE,
    read_examples,
    write_examples,
)
from fedfire.training.tasks.fire_images import NO_IMAGES, FireImages, examples_of, with_repeats
from fedfire.training.tasks.fire_public import PublicExamples, bank_features, shipped_examples

_NEAR_MISS_LOGITS = 3
_PRIVATE_OFFSET_LOGITS = 2

log = logging.getLogger(__name__)


class FireTask(Task):
    """The task of detecting fire, by any recipe."""

    makes_detector = True
    shared_files = (BACKBONE_FILE, REFERENCE_FILE, SEEDS_FILE, START_FILE, CUTOUTS_FILE)

    # The model.

    @property
    def recipe(self) -> Recipe:
        return self.settings.recipe

    @cached_property
    def backbone(self) -> Backbone:
        if self.folder:
            return Backbone(self.folder / BACKBONE_FILE)
        return obtain_backbone(self.settings.backbone, self.settings.pooling, self.settings.weights)

    @cached_property
    def network(self) -> Head | TwoStageHead:
        return self.recipe.head.for_backbone(self.backbone.info, self.settings.hidden)

    @property
    def architecture(self) -> str:
        return self.backbone.info.name

    @property
    def fingerprint(self) -> str:
        return self.backbone.info.fingerprint

    @cached_property
    def start(self) -> Path | None:
        """The file of the model that training begins with, if any."""
        if not self.folder:
            return self.settings.start
        file = self.folder / START_FILE
        return file if file.exists() else None

    @cached_property
    def origin(self) -> Vector | None:
        return self.initial_weights() if self.start else None

    def initial_weights(self) -> Vector:
        return self.read_model(self.start) if self.start else super().initial_weights()

    def pack_model(self, weights: Vector) -> bytes:
        settings = self.settings
        return Model(
            self.network, weights, self.fingerprint, settings.threshold, settings.smoke_threshold
        ).pack()

    def read_model(self, model: Path) -> Vector:
        trained = self._read_trained(model)
        if trained.head != self.network:
            raise FedfireError(
                f"{model} has {trained.head.hidden} hidden units; set hidden to that."
            )
        return trained.weights

    def detector(self, model: Path, provenance: Provenance) -> Detector:
        trained = self._read_trained(model)
        training = dict(provenance.training)
        if self.recipe.records_fire_scores:
            training["fire_scores"] = list(self._reference_fire_scores(trained))
        info = DetectorInfo(
            fedfire=provenance.fedfire,
            threshold=trained.threshold,
            smoke_threshold=trained.smoke_threshold,
            model_sha256=provenance.model_sha256,
            synthetic=provenance.synthetic,
            backbone=self.backbone.info,
            training=training,
        )
        return Detector.join(self.backbone, trained, info, model)

    def _read_trained(self, model: Path) -> Model:
        trained = Model.read(model)
        if trained.backbone != self.fingerprint:
            raise FedfireError(
                f"{self.backbone.path} is not the backbone of this model; restore it."
            )
        return trained

    def _reference_fire_scores(self, trained: Model) -> list[float]:
        """Lowest first. They tell what a threshold would miss."""
        fires = self.reference.plain[self.reference.labels == FIRE]
        with one_thread():
            scores = trained.head.fire(trained.weights, fires)
        return [float(score) for score in np.sort(scores).astype(float).round(6)]

    # What all parties share.

    @classmethod
    def demo(cls, settings: Experiment) -> tuple[Path, Experiment]:
        from fedfire.training.tasks.demo import demo_dataset, with_reachable_backbone

        return demo_dataset(), with_reachable_backbone(settings)

    @classmethod
    def locate(cls, name: str, dataset: Path | None) -> tuple[Path, str]:
        if not dataset:
            raise FedfireError("The fire task needs --data, a folder from `fedfire data prepare`.")
        return dataset.absolute(), located(dataset).digest(LABELS_WITH_SMOKE)

    @cached_property
    def digest(self) -> str:
        return self._images.digest()

    @cached_property
    def reference(self) -> Examples:
        if self.folder:
            return read_examples(self.folder / REFERENCE_FILE, self.backbone.info)
        if self._shipped_examples:
            return self._shipped_examples.reference
        return self._examples(self._images.public.reference)

    @cached_property
    def seeds(self) -> Examples:
        if self.folder:
            return read_examples(self.folder / SEEDS_FILE, self.backbone.info)
        if self._shipped_examples:
            return self._shipped_examples.seeds
        return self._examples(self._images.public.seeds, to_train_on=True)

    def write(self, folder: Path) -> list[str]:
        # Whatever can fail comes before the first write.
        reference = self.reference
        seeds = self.seeds
        optional_files = {}
        if self.start and not self.folder:  # A folder's may be from before an upgrade.
            self.read_model(self.start)  # No node may be handed a model that does not fit.
            optional_files[START_FILE] = self.start.read_bytes()
        if self.settings.composites and self._cutouts.flames:
            optional_files[CUTOUTS_FILE] = self._cutouts.pack()

        copies = [self.folder / BACKBONE_FILE] if self.folder else []
        write_once(folder / BACKBONE_FILE, self.backbone.read_bytes(), copies)
        write_examples(folder / REFERENCE_FILE, reference, self.backbone.info)
        write_examples(folder / SEEDS_FILE, seeds, self.backbone.info)
        for name, content in optional_files.items():
            write_once(folder / name, content)
        return [BACKBONE_FILE, REFERENCE_FILE, SEEDS_FILE, *optional_files]

    @cached_property
    def _shipped_examples(self) -> PublicExamples | None:
        """For a federation whose admin names no images."""
        if self.dataset or self.settings.seed_images:
            return None
        return shipped_examples(self.backbone.info, self.settings)

    @cached_property
    def _cutouts(self) -> Cutouts:
        if self.folder:
            file = self.folder / CUTOUTS_FILE
            return Cutouts.read(file) if file.exists() else Cutouts([], [])
        reference, seeds = self._images.given_public
        return Cutouts.of(reference + seeds, self._clearness if self.start else None)

    def _clearness(self, fires: Sequence[Entry]) -> Vector:
        """How sure the first model is of the flame that is cut from each image."""
        features = self.features_seen_as(fires, FLAME_ALONE)
        with one_thread():
            return self.network.fire(self.initial_weights(), features)

    # Each node's examples.

    def prefetch(self) -> None:
        if self.recipe.knows_smoke and not self._images.manifest.split("train", ["smoke"]):
            log.warning("No training image is labelled smoke, so this model will not find any.")
        self._examples(list(chain(*self._images.division.training)), to_train_on=True)
        self._examples(list(chain(*self._images.division.validation)))

    def partition(self, node: int) -> LocalData:
        division = self._images.division
        return self._local_data(division.training[node], division.validation[node])

    def pooled(self, nodes: Sequence[int]) -> Examples:
        training = self._images.division.training
        return self._examples([entry for node in nodes for entry in training[node]])

    def write_partition(self, node: int | None, folder: Path) -> None:
        images: list[Entry] = []
        if node is not None:
            images += self._images.division.training[node] + self._images.division.validation[node]
            images += self._images.manifest.split("test", self.recipe.labels)
        images = [entry for entry in images if entry.kind != "composite"]  # A site makes its own.
        share = {"images": images, "synthetic": self._images.manifest.synthetic}
        write_record(folder / MANIFEST_FILE, NO_IMAGES.model_copy(update=share))

    def completed(self, manifest: Manifest, store: Path, *, is_private: bool = False) -> Manifest:
        if not self.settings.composites:
            return manifest
        labels = self.recipe.labels
        return with_composites(manifest, self._cutouts, labels, store, is_private=is_private)

    def local_data(self, dataset: Path) -> LocalData:
        """Spare images are trained on too: the sampler balances the classes without losing any."""
        manifest = located(dataset)
        training = [entry for entry in manifest.images if entry.split in {"train", "spare"}]
        training = self._images.with_known_labels(training)
        return self._local_data(training, manifest.split("validation"))

    def features_seen_as(self, images: Sequence[Entry], view: str) -> Matrix:
        return cached_features(self.backbone, images, [view])[:, 0]

    @cached_property
    def _images(self) -> FireImages:
        return FireImages(self.dataset, self.settings, self.completed)

    def _local_data(self, training: Sequence[Entry], validation: Sequence[Entry]) -> LocalData:
        repeated = by_content(with_repeats(training))
        return LocalData(
            training=self._examples(repeated, to_train_on=True),
            validation=self._examples(validation),
            fires=by_content(entry for entry in training if entry.label == "fire"),
            related=units_of(repeated),
        )

    def _examples(self, entries: Sequence[Entry], *, to_train_on: bool = False) -> Examples:
        is_altered = to_train_on and bool(self.settings.altered_views)
        return examples_of(entries, self.backbone, self.recipe if is_altered else None)

    # Training and testing.

    @property
    def opposed_classes(self) -> int:
        return len(LABELS)

    def sampler(self, training: Examples) -> DrawEpoch:
        pools = [block.pool for block in self.backbone.info.blocks for _ in range(block.size)]
        return Sampler(training, self.seeds, pools, self.settings).epoch

    @cached_property
    def private_coordinates(self) -> Coordinates:
        """A trained model spends its budget on the layer that decides each alarm, if it has one.

        The answer to the public mean stays, or it would drift towards the class with more units.
        The offset gives footage's near misses a gradient that stands out from the noise.
        """
        layer = self.recipe.deciding_layer
        # An upgrade may come without the first model, but keeps the settings that it brought.
        is_trained = self.start or (self.folder and self.settings.composites)
        if not (layer and is_trained):
            return super().private_coordinates
        layout = self.network.layout
        offset = np.zeros(layout.size, np.float32)
        layout.split(offset)[f"{layer}.bias"][0] = _PRIVATE_OFFSET_LOGITS
        trained = layout.slices[f"{layer}.weight"]
        # Whitened by photographs alone, a lesson on one small light would lower all small flames.
        public = bank_features(self.backbone.info)
        if public is None:
            public = self._public_features
        return Coordinates(self.network, public, trained, offset, is_fine_tuning=True)

    def rates(self, weights: Vector, validation: Examples) -> Rates:
        fire = self.network.fire(weights, validation.plain)
        alarms = fire >= self.settings.threshold
        if self.settings.composites:
            # A good model hardly errs on a site's frames, so only near misses show it improving.
            near_miss = probability(logit_of(self.settings.threshold) - _NEAR_MISS_LOGITS)
            alarms |= (fire >= near_miss) & (validation.labels == NO_FIRE)
        return Rates.of(alarms, validation.labels)

    @property
    def test_images(self) -> list[Entry]:
        return self._images.manifest.split("test")

    @property
    def is_composite(self) -> bool:
        """Whether the figures count composites. A party without images goes by the settings."""
        manifest = self._images.manifest
        return manifest.has_composites or (self.settings.composites and not manifest.images)

    def test(self, weights: Vector) -> Performance:
        evaluation = Evaluation(self.backbone, self.network, weights, self.settings)
        return evaluation.performance(self._images.manifest, is_composite=self.is_composite)
