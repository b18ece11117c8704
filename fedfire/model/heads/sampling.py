"""Draws the examples of one local epoch: which images, in which views, in which collages."""

from collections.abc import Sequence

import numpy as np

from fedfire.core.arrays import Integers, Matrix
from fedfire.model.heads.examples import FIRE, NO_FIRE, SMOKE, Examples
from fedfire.model.heads.settings import SamplingSettings

_RARE_SHARE = 0.1
_SEED_SHARE_OF_THE_COMMON_CLASS = 0.2
_MIN_AREA = 0.2
_EXAMPLES_FOR_ONE_OF_SMOKE = 7


class Sampler:
    """The source of a node's epochs: its own examples, and where needed the public ``seeds``.

    ``pools`` names the pool behind each feature.
    """

    def __init__(
        self,
        local: Examples,
        seeds: Examples | None,
        pools: Sequence[str],
        settings: SamplingSettings,
    ) -> None:
        self._settings = settings
        self._local_count = len(local)

        # The seeds, if they are used, come after the local examples.
        self._examples = local
        if seeds and (settings.rehearsal or _needs_seeds(local, seeds)):
            self._examples = Examples(
                np.concatenate([local.features, seeds.features]),
                np.concatenate([local.labels, seeds.labels]),
            )

        pool_names = np.array(pools)
        self._is_maximum = pool_names == "max"
        blends_by_area = (pool_names == "mean") | (pool_names == "token")
        self._dilution = np.where(blends_by_area, 1, settings.fading).astype(np.float32)

    def epoch(self, random: np.random.Generator) -> tuple[Matrix, Integers]:
        """As many examples as the node has of its own, in random order."""
        rows = random.permutation(self._rows(random))

        views = np.zeros(len(rows), np.int64)
        if self._settings.altered_views:
            altered = random.random(len(rows)) < self._settings.altered_views
            views[altered] = random.integers(1, self._examples.features.shape[1], altered.sum())

        features = self._examples.features[rows, views]
        if self._settings.collages:
            self._paste_into_rooms(features, views, random)
        return features, self._examples.labels[rows]

    def _rows(self, random: np.random.Generator) -> Integers:
        labels = self._examples.labels
        total = self._local_count
        has_seeds = len(labels) > total
        if not (self._settings.balance or has_seeds) or lacks_a_class(labels):
            return np.arange(total)

        # Half are without fire. Any smoke takes its places from the flames.
        smoke = total // _EXAMPLES_FOR_ONE_OF_SMOKE if SMOKE in labels else 0
        counts = {NO_FIRE: total // 2, FIRE: (total + 1) // 2 - smoke}
        if smoke:
            counts[SMOKE] = smoke
        return np.concatenate(
            [self._rows_of_class(label, count, random) for label, count in counts.items()]
        )

    def _rows_of_class(self, label: int, count: int, random: np.random.Generator) -> Integers:
        rows = np.flatnonzero(self._examples.labels == label)
        local_rows = rows[rows < self._local_count]
        seed_rows = rows[rows >= self._local_count]

        rehearsal = self._settings.rehearsal
        is_common = local_rows.size >= count
        is_rehearsed = bool(rehearsal and local_rows.size)
        if not (seed_rows.size and (is_common or is_rehearsed)):
            return _draw(rows, count, random)

        # Seeds of the rare class alone would teach that "not from here" means that class.
        borrowed = int((rehearsal or _SEED_SHARE_OF_THE_COMMON_CLASS) * count)
        return np.concatenate(
            [_draw(local_rows, count - borrowed, random), _draw(seed_rows, borrowed, random)]
        )

    def _paste_into_rooms(
        self, features: Matrix, views: Integers, random: np.random.Generator
    ) -> None:
        """Pool as if a picture took only part of a frame, and a scene without fire the rest.

        Means blend by area and maxima combine, so this needs no backbone. It shows small flames
        in ordinary rooms, and so unties the label from the scene. ``fading`` is how much the
        maxima and the warm pools weaken as the picture shrinks.
        """
        rooms = np.flatnonzero(self._examples.labels[: self._local_count] == NO_FIRE)
        if not rooms.size:
            return
        pasted = np.flatnonzero(random.random(len(features)) < self._settings.collages)
        room_rows = random.choice(rooms, pasted.size)
        room_areas = random.uniform(0, 1 - _MIN_AREA, pasted.size).astype(np.float32)

        # Row by row, the work stays in the processor's cache.
        for row, room_row, room_area in zip(pasted, room_rows, room_areas, strict=True):
            picture = features[row]
            room = self._examples.features[room_row, views[row]]
            picture += room_area * self._dilution * (room - picture)
            np.maximum(picture, room, out=picture, where=self._is_maximum)


def lacks_a_class(labels: Integers, share: float = 0, classes: int = 2) -> bool:
    """Whether one of the first so many classes has at most that share of the labels."""
    counts = np.bincount(labels, minlength=classes)[:classes]
    return bool(counts.min() <= share * len(labels))


def _needs_seeds(local: Examples, seeds: Examples) -> bool:
    classes = 3 if SMOKE in seeds.labels else 2
    return lacks_a_class(local.labels, _RARE_SHARE, classes)


def _draw(rows: Integers, count: int, random: np.random.Generator) -> Integers:
    """Every row once before any row twice."""
    return np.resize(random.permutation(rows), count)
