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
    """``pools`` names the pool behind each feature. ``seeds`` are the federation's public ones."""

    def __init__(
        self,
        own: Examples,
        seeds: Examples | None,
        pools: Sequence[str],
        settings: SamplingSettings,
    ) -> None:
        self._settings, self._own = settings, len(own)
        classes = 3 if seeds and SMOKE in seeds.labels else 2
        self._seeded = bool(seeds) and (
            bool(settings.rehearsal) or lacks_a_class(own.labels, _RARE_SHARE, classes)
        )
        if seeds and self._seeded:
            features = np.concatenate([own.features, seeds.features])
            own = Examples(features, np.concatenate([own.labels, seeds.labels]))
        self._examples = own
        names = np.array(pools)
        self._peaks, by_area = names == "max", (names == "mean") | (names == "token")
        self._dilution = np.where(by_area, 1, settings.fading).astype(np.float32)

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
        if not (self._settings.balance or self._seeded) or lacks_a_class(labels):
            return np.arange(self._own)
        drawn = []
        smoke = self._own // _EXAMPLES_FOR_ONE_OF_SMOKE if SMOKE in labels else 0
        counts = {NO_FIRE: self._own // 2, FIRE: (self._own + 1) // 2 - smoke}
        for label, count in (counts | {SMOKE: smoke} if smoke else counts).items():
            rows = np.flatnonzero(labels == label)
            own, seeds = rows[rows < self._own], rows[rows >= self._own]
            if (own.size >= count or (own.size and self._settings.rehearsal)) and seeds.size:
                # Seeds of the rare class alone would teach that "not from here" means that class.
                borrowed = int(
                    (self._settings.rehearsal or _SEED_SHARE_OF_THE_COMMON_CLASS) * count
                )
                drawn += [_draw(own, count - borrowed, random), _draw(seeds, borrowed, random)]
            else:
                drawn.append(_draw(rows, count, random))
        return np.concatenate(drawn)

    def _paste_into_rooms(
        self, features: Matrix, views: Integers, random: np.random.Generator
    ) -> None:
        """Pool as if a picture took only part of a frame, and a scene without fire the rest.

        Means blend by area and maxima combine, so this needs no backbone. It shows small flames
        in ordinary rooms, and so unties the label from the scene. ``fading`` is how much the
        maxima and the warm pools weaken as the picture shrinks.
        """
        rooms = np.flatnonzero(self._examples.labels[: self._own] == NO_FIRE)
        if not rooms.size:
            return
        pasted = np.flatnonzero(random.random(len(features)) < self._settings.collages)
        chosen = random.choice(rooms, pasted.size)
        rests = random.uniform(0, 1 - _MIN_AREA, pasted.size).astype(np.float32)
        # Row by row, the work stays in the processor's cache.
        for row, other, rest in zip(pasted, chosen, rests, strict=True):
            picture, room = features[row], self._examples.features[other, views[row]]
            picture += rest * self._dilution * (room - picture)
            np.maximum(picture, room, out=picture, where=self._peaks)


def lacks_a_class(labels: Integers, share: float = 0, classes: int = 2) -> bool:
    return bool(np.bincount(labels, minlength=classes)[:classes].min() <= share * len(labels))


def _draw(rows: Integers, count: int, random: np.random.Generator) -> Integers:
    """Every row once before any row twice."""
    return np.resize(random.permutation(rows), count)
