"""The images that a party to the fire task has, and the examples that are made of them."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from fedfire.core.determinism import stream
from fedfire.core.errors import FedfireError
from fedfire.core.storage import cache_folder
from fedfire.data.dataset.manifest import Entry, Manifest, class_numbers, located
from fedfire.data.dataset.prepare import manifest_of
from fedfire.model.augment.views import PLAIN
from fedfire.model.backbones.backbone import Backbone
from fedfire.model.backbones.cache import cached_features
from fedfire.model.heads.examples import Examples
from fedfire.model.recipes import Recipe
from fedfire.training.settings.experiment import Experiment
from fedfire.training.tasks.fire_division import Division, by_content, set_aside

NO_IMAGES = Manifest(images=[], skipped=[], warnings=[], near_duplicates=0, synthetic=False)
_VERDICT_SHARE = 0.2
_MAX_REPEATS = 20


class Completion(Protocol):
    """A function that adds composites to a data set, and keeps them in ``store``."""

    def __call__(self, manifest: Manifest, store: Path, *, is_private: bool) -> Manifest: ...


class PublicImages(NamedTuple):
    """The images whose features all parties share."""

    reference: list[Entry]
    seeds: list[Entry]


class FireImages:
    """A party's data set, if it has one, and the public images. Each is read when it is needed."""

    def __init__(self, dataset: Path | None, settings: Experiment, complete: Completion) -> None:
        self._dataset = dataset
        self._settings = settings
        self._complete = complete

    @cached_property
    def manifest(self) -> Manifest:
        if not self._dataset:
            return NO_IMAGES
        store = cache_folder().absolute() / "composites"
        is_private = bool(self._settings.epsilon)
        return self._complete(located(self._dataset), store, is_private=is_private)

    @cached_property
    def division(self) -> Division:
        return Division.of(self.manifest, self._settings)

    @cached_property
    def public(self) -> PublicImages:
        if not self._settings.seed_images:
            if not self._dataset:
                return PublicImages([], [])
            return PublicImages(self.division.reference, self.division.seeds)

        given = self.given_public
        if self._dataset_gives_reference:
            seeds = by_content(given.reference + given.seeds)
            return PublicImages(self.division.reference, seeds)
        if self._settings.reference_size and not given.reference:
            raise FedfireError(
                f"{self._settings.seed_images} needs at least two images of each class; add some."
            )
        return given

    @cached_property
    def given_public(self) -> PublicImages:
        """The images in ``seed-images``, but for those that the data set holds out."""
        folder = self._settings.seed_images
        if not folder:
            return PublicImages([], [])
        listed = located(self._dataset).images if self._dataset else []
        held_out = {entry.sha256 for entry in listed if entry.split in {"validation", "test"}}
        images = self.with_known_labels(manifest_of(folder).images)
        usable = [entry for entry in images if entry.sha256 not in held_out]
        random = stream(self._settings.seed, "reference")
        return PublicImages(*set_aside(usable, self._settings.reference_size, random))

    def digest(self) -> str:
        reference, seeds = self.public
        public = seeds if self._dataset_gives_reference else [*reference, *seeds]
        digests = [self.manifest.digest(self._settings.recipe.labels)]
        digests += [entry.sha256 for entry in public]
        return hashlib.sha256("".join(digests).encode()).hexdigest()

    def with_known_labels(self, entries: Sequence[Entry]) -> list[Entry]:
        return [entry for entry in entries if entry.label in self._settings.recipe.labels]

    @property
    def _dataset_gives_reference(self) -> bool:
        """Real public images judge updates better than the composites of the sites do."""
        if not self._dataset:
            return False
        return not (self._settings.seed_images and self.manifest.has_composites)


def examples_of(
    entries: Sequence[Entry], backbone: Backbone, altered_by: Recipe | None
) -> Examples:
    """In order of content, so that names and paths cannot change a result."""
    ordered = by_content(entries)
    rows_by_views: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for row, entry in enumerate(ordered):
        # Verdicts and composites are already as a camera shows them, and many are close-ups.
        if altered_by and entry.kind not in {"verdict", "composite"}:
            rows_by_views[altered_by.views[entry.label]].append(row)
        else:
            rows_by_views[PLAIN,].append(row)

    view_count = len(altered_by.views["fire"]) if altered_by else 1
    features = np.empty((len(ordered), view_count, backbone.info.width), np.float32)
    for views, rows in rows_by_views.items():
        # The plain view alone fills every view's place.
        features[rows] = cached_features(backbone, [ordered[row] for row in rows], views)
    return Examples(features, class_numbers(ordered))


def with_repeats(entries: Sequence[Entry]) -> list[Entry]:
    """A few verdicts are repeated, or they would be lost among the ordinary frames."""
    verdicts = [entry for entry in entries if entry.kind == "verdict"]
    repeats = min(int(_VERDICT_SHARE * len(entries) / max(1, len(verdicts))), _MAX_REPEATS)
    return [*entries, *verdicts * repeats]
