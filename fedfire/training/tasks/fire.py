"""Fire or no fire: a small head on the cached features of a frozen backbone."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np

from fedfire.core.arrays import Matrix, Vector
from fedfire.core.determinism import one_thread, stream
from fedfire.core.errors import FedfireError
from fedfire.core.storage import cache_folder, write_atomically, write_record
from fedfire.data.dataset.manifest import (
    MANIFEST_FILE,
    Entry,
    Manifest,
    class_numbers,
    located,
    units_of,
)
from fedfire.data.dataset.prepare import catalogue
from fedfire.data.vocabulary import LABELS_WITH_SMOKE, Label
from fedfire.model.augment.composites import with_composites
from fedfire.model.augment.cutouts import Cutouts
from fedfire.model.augment.views import ALL_VIEWS, FLAME_ALONE, PLAIN
from fedfire.model.backbones.backbone import Backbone
from fedfire.model.backbones.cache import cached_features
from fedfire.model.backbones.catalogue import obtain_backbone
from fedfire.model.detector.detector import DetectorInfo, logit_of, probability
from fedfire.model.heads.examples import FIRE, NO_FIRE, Examples
from fedfire.model.heads.head import Head
from fedfire.model.heads.metrics import Rates, rates_by_source
from fedfire.model.heads.sampling import Sampler
from fedfire.model.heads.two_stage_head import TwoStageHead
from fedfire.training.settings.experiment import Experiment
from fedfire.training.tasks.base import DrawEpoch, LocalData, Performance, Provenance, Task
from fedfire.training.tasks.fire_division import Division, set_aside
from fedfire.training.tasks.fire_files import (
    BACKBONE_FILE,
    CUTOUTS_FILE,
    REFERENCE_FILE,
    SEEDS_FILE,
    START_FILE,
    Model,
    read_examples,
    write_examples,
)

_VERDICT_SHARE, _MAX_REPEATS = 0.2, 20
_NEAR_MISS = 3  # Of a logit.
_NO_IMAGES = Manifest(images=[], skipped=[], warnings=[], near_duplicates=0, synthetic=False)


class FireTask(Task):
    """Without a data set, the reference set comes from the public images too."""

    makes_detector = True
    shared_files = (BACKBONE_FILE, REFERENCE_FILE, SEEDS_FILE, START_FILE, CUTOUTS_FILE)

    @cached_property
    def backbone(self) -> Backbone:
        if self.folder:
            return Backbone(self.folder / BACKBONE_FILE)
        return obtain_backbone(self.settings.backbone, self.settings.pooling, self.settings.weights)

    @cached_property
    def network(self) -> Head | TwoStageHead:
        return Head(self.backbone.info.width, self.settings.hidden)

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
        return self.folder / START_FILE if (self.folder / START_FILE).exists() else None

    def initial_weights(self) -> Vector:
        return self.read_model(self.start) if self.start else super().initial_weights()

    def pack_model(self, weights: Vector) -> bytes:
        thresholds = self.settings.threshold, self.settings.smoke_threshold
        return Model(self.network, weights, self.fingerprint, *thresholds).pack()

    def read_model(self, model: Path) -> Vector:
        if (trained := self._read(model)).head != self.network:
            raise FedfireError(
                f"{model} has {trained.head.hidden} hidden units; set hidden to that."
            )
        return trained.weights

    def detector(self, model: Path, provenance: Provenance) -> bytes:
        from fedfire.model.detector.assembly import assemble  # ONNX's library is slow to import.

        trained = self._read(model)
        head = trained.head.layout.split(trained.weights)
        return assemble(self.backbone.path, head, self._info(trained, provenance))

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
        reference, seeds = self._public_images
        public = seeds if self._has_own_reference else [*reference, *seeds]
        digests = "".join(
            [self._manifest.digest(self.settings.labels), *(entry.sha256 for entry in public)]
        )
        return hashlib.sha256(digests.encode()).hexdigest()

    @cached_property
    def reference(self) -> Examples:
        if self.folder:
            return read_examples(self.folder / REFERENCE_FILE, self.backbone.info)
        return self._examples(self._public_images[0])

    @cached_property
    def seeds(self) -> Examples:
        if self.folder:
            return read_examples(self.folder / SEEDS_FILE, self.backbone.info)
        return self._examples(self._public_images[1], to_train_on=True)

    def write(self, folder: Path) -> list[str]:
        reference, seeds = self.reference, self.seeds
        optional = {}
        if self.start and not self.folder:  # A folder's may be from before an upgrade.
            self.read_model(self.start)  # No node may be handed a model that does not fit.
            optional[START_FILE] = self.start.read_bytes()
        write_atomically(folder / BACKBONE_FILE, self.backbone.path.read_bytes())
        write_examples(folder / REFERENCE_FILE, reference, self.backbone.info)
        write_examples(folder / SEEDS_FILE, seeds, self.backbone.info)
        if self.settings.composites and self._cutouts.flames:
            optional[CUTOUTS_FILE] = self._cutouts.pack()
        for name, content in optional.items():
            write_atomically(folder / name, content)
        return [BACKBONE_FILE, REFERENCE_FILE, SEEDS_FILE, *optional]

    def prefetch(self) -> None:
        self._examples([e for own in self._division.training for e in own], to_train_on=True)
        self._examples([e for own in self._division.validation for e in own])

    def partition(self, node: int) -> LocalData:
        return self._local(self._division.training[node], self._division.validation[node])

    def pooled(self, nodes: Sequence[int]) -> Examples:
        return self._examples([entry for node in nodes for entry in self._division.training[node]])

    def write_partition(self, node: int | None, folder: Path) -> None:
        images: list[Entry] = []
        if node is not None:
            images += self._division.training[node] + self._division.validation[node]
            images += self._manifest.split("test", self.settings.labels)
        images = [entry for entry in images if entry.kind != "composite"]  # A site makes its own.
        share = {"images": images, "synthetic": self._manifest.synthetic}
        write_record(folder / MANIFEST_FILE, _NO_IMAGES.model_copy(update=share))

    def completed(self, manifest: Manifest, store: Path, *, is_private: bool = False) -> Manifest:
        if not self.settings.composites:
            return manifest
        labels = self.settings.labels
        return with_composites(manifest, self._cutouts, labels, store, is_private=is_private)

    def local_data(self, dataset: Path) -> LocalData:
        """Spare images are trained on too: the sampler balances the classes without losing any."""
        manifest = located(dataset)
        own = [entry for entry in manifest.images if entry.split in {"train", "spare"}]
        return self._local(self._known(own), manifest.split("validation"))

    def sampler(self, training: Examples) -> DrawEpoch:
        pools = [block.pool for block in self.backbone.info.blocks for _ in range(block.size)]
        return Sampler(training, self.seeds, pools, self.settings).epoch

    def features_seen_as(self, images: Sequence[Entry], view: str) -> Matrix:
        return cached_features(self.backbone, images, [view])[:, 0]

    def rates(self, weights: Vector, validation: Examples) -> Rates:
        fire = self.network.fire(weights, validation.plain)
        alarms = fire >= self.settings.threshold
        if self.settings.composites:
            # A good model hardly errs on a site's frames, so only near misses show it improving.
            near = probability(logit_of(self.settings.threshold) - _NEAR_MISS)
            alarms |= (fire >= near) & (validation.labels == NO_FIRE)
        return Rates.of(alarms, validation.labels)

    @property
    def test_images(self) -> list[Entry]:
        return self._manifest.split("test")

    def test(self, weights: Vector) -> Performance:
        images = self.test_images
        features, labels = cached_features(self.backbone, images)[:, 0], class_numbers(images)
        with one_thread():
            fire = self.network.fire(weights, features)
        alarms = fire >= self.settings.threshold
        return Performance(
            test=Rates.of(alarms, labels) if images else None,
            test_by_source=rates_by_source(alarms, labels, [entry.source for entry in images]),
            synthetic=self._manifest.synthetic,
            composite=self.is_composite,
            backdoor_success=self._hidden(
                weights, list(compress(images, alarms & (labels == FIRE)))
            ),
        )

    @property
    def is_composite(self) -> bool:
        """Of the figures. A party without images has only the sites' word, and cannot tell."""
        manifest = self._manifest
        return manifest.has_composites or (self.settings.composites and not manifest.images)

    def _hidden(self, weights: Vector, found: Sequence[Entry]) -> float | None:
        """The share of these fires that raise no alarm in the view of a planned backdoor."""
        if not (found and (view := self.settings.attack_plan.hidden_view)):
            return None
        features = self.features_seen_as(found, view)
        with one_thread():
            return float(np.mean(self.network.fire(weights, features) < self.settings.threshold))

    def _local(self, training: Sequence[Entry], validation: Sequence[Entry]) -> LocalData:
        fires = sorted((e for e in training if e.label == "fire"), key=lambda e: e.sha256)
        training = sorted(_with_repeats(training), key=lambda entry: entry.sha256)
        examples = self._examples(training, to_train_on=True)
        footage = frozenset(row for row, entry in enumerate(training) if entry.kind)
        return LocalData(examples, self._examples(validation), fires, units_of(training), footage)

    def _examples(self, entries: Sequence[Entry], *, to_train_on: bool = False) -> Examples:
        """In order of content, so that names and paths cannot change a result."""
        ordered = sorted(entries, key=lambda entry: entry.sha256)
        labels, is_altered = class_numbers(ordered), to_train_on and self.settings.altered_views
        rows: dict[Sequence[str], list[int]] = {}
        for number, label in enumerate(self.settings.labels):
            views = self._views(label) if is_altered else (PLAIN,)
            for row in np.flatnonzero(labels == number).tolist():
                # These are already as a camera shows them, and many are close-ups.
                stays_plain = ordered[row].kind in {"verdict", "composite"}
                rows.setdefault((PLAIN,) if stays_plain else views, []).append(row)
        features = np.empty((len(ordered), len(views), self.backbone.info.width), np.float32)
        for views, own in rows.items():
            features[own] = cached_features(self.backbone, [ordered[row] for row in own], views)
        return Examples(features, labels)

    def _views(self, label: Label) -> Sequence[str]:
        """The plain one first, and equally many for each label."""
        return ALL_VIEWS

    def _known(self, entries: Sequence[Entry]) -> list[Entry]:
        return [entry for entry in entries if entry.label in self.settings.labels]

    def _read(self, model: Path) -> Model:
        if (trained := Model.read(model)).backbone != self.fingerprint:
            raise FedfireError(
                f"{self.backbone.path} is not the backbone of this model; restore it."
            )
        return trained

    def _info(self, trained: Model, provenance: Provenance) -> DetectorInfo:
        return DetectorInfo(
            threshold=trained.threshold,
            smoke_threshold=trained.smoke_threshold,
            backbone=self.backbone.info,
            **asdict(provenance),
        )

    @cached_property
    def _manifest(self) -> Manifest:
        if not self.dataset:
            return _NO_IMAGES
        store = cache_folder().absolute() / "composites"
        return self.completed(located(self.dataset), store, is_private=bool(self.settings.epsilon))

    @cached_property
    def _cutouts(self) -> Cutouts:
        if not self.folder:
            public = [entry for part in self._given_public_images for entry in part]
            return Cutouts.of(public, self._clearness if self.start else None)
        file = self.folder / CUTOUTS_FILE
        return Cutouts.read(file) if file.exists() else Cutouts([], [])

    def _clearness(self, fires: Sequence[Entry]) -> Vector:
        features = cached_features(self.backbone, fires, [FLAME_ALONE])[:, 0]
        with one_thread():
            return self.network.fire(self.initial_weights(), features)

    @cached_property
    def _division(self) -> Division:
        return Division.of(self._manifest, self.settings)

    @property
    def _has_own_reference(self) -> bool:
        """Real public images judge updates better than the composites of the sites do."""
        return bool(self.dataset) and not (
            self.settings.seed_images and self._manifest.has_composites
        )

    @cached_property
    def _public_images(self) -> tuple[list[Entry], list[Entry]]:
        """The reference set and the seeds."""
        if not self.settings.seed_images:
            return (self._division.reference, self._division.seeds) if self.dataset else ([], [])
        reference, seeds = self._given_public_images
        if self._has_own_reference:
            return self._division.reference, sorted(reference + seeds, key=lambda e: e.sha256)
        if self.settings.reference_size and not reference:
            raise FedfireError(
                f"{self.settings.seed_images} needs at least two images of each class; add some."
            )
        return reference, seeds

    @cached_property
    def _given_public_images(self) -> tuple[list[Entry], list[Entry]]:
        """Those of ``seed-images`` that are not held out: a reference set, and the rest."""
        if not (folder := self.settings.seed_images):
            return [], []
        own = located(self.dataset).images if self.dataset else []
        taken = {entry.sha256 for entry in own if entry.split in {"validation", "test"}}
        images = [e for e in self._known(catalogue([folder]).images) if e.sha256 not in taken]
        return set_aside(
            images, self.settings.reference_size, stream(self.settings.seed, "reference")
        )


def _with_repeats(entries: Sequence[Entry]) -> list[Entry]:
    """A few verdicts are repeated, or they would be lost among the ordinary frames."""
    verdicts = [entry for entry in entries if entry.kind == "verdict"]
    repeats = min(int(_VERDICT_SHARE * len(entries) / max(1, len(verdicts))), _MAX_REPEATS)
    return [*entries, *verdicts * repeats]
