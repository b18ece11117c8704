"""A private site's round: one noised sum of its units' clipped gradients, and a step along it.

Reference: Abadi et al., "Deep Learning with Differential Privacy", 2016; here without sampling,
and with a unit of several examples in place of one.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from fedfire.arrays import Doubles, Integers, Vector
from fedfire.learning.examples import Examples
from fedfire.privacy.ledger import Release
from fedfire.privacy.whitening import Coordinates

_CLIP = 0.3
_COUNT = 0.2  # What each unit adds to the count, of the length one that it has in all.
_STEP = 5
_DAMPING = 30  # In deviations of the noise. A small or noisy site takes shorter steps.
_REHEARSAL = 0.4
_NO_DROPOUT = np.ones((1, 1), np.float32)


class UnitGradients:
    """``units`` has each unit's rows. All its views count, and its classes count alike."""

    def __init__(
        self, coordinates: Coordinates, examples: Examples, units: Sequence[Integers]
    ) -> None:
        self._coordinates, self._units, self._labels = coordinates, units, examples.labels
        self._features = [
            coordinates.inputs(np.concatenate(examples.features[own])) for own in units
        ]
        self._views = examples.features.shape[1]

    def at(self, weights: Vector, labels: Integers | None = None) -> Iterator[Vector]:
        """Each depends on no other unit, and is finite whatever the model and the images are."""
        network = self._coordinates.network
        whitened = self._coordinates.to_whitened(weights + self._coordinates.offset)
        for rows, features in zip(self._units, self._features, strict=True):
            own = (self._labels if labels is None else labels)[rows].repeat(self._views)
            importance, out = (1 / np.bincount(own)[own]).astype("f4"), np.empty_like(weights)
            network.gradient(whitened, features, own, importance, _NO_DROPOUT, out)
            gradient = out[self._coordinates.trained]
            yield gradient if np.isfinite(gradient).all() else np.zeros_like(gradient)


class PrivateTraining:
    """The public ``seeds`` cost no privacy. They keep a site's step from forgetting a class."""

    def __init__(
        self, coordinates: Coordinates, own: UnitGradients, seeds: Examples | None
    ) -> None:
        self._coordinates, self._own, self._seeds = coordinates, own, None
        if seeds:
            self._seeds = UnitGradients(coordinates, seeds, list(np.arange(len(seeds))[:, None]))

    def clipped_sum(self, weights: Vector, labels: Integers) -> Doubles:
        """With the count last. One unit moves it by a length of at most one."""
        total, count = self._sum(self._own.at(weights, labels))
        return np.append((1 - _COUNT**2) ** 0.5 * total, _COUNT * count)

    def step(self, weights: Vector, release: Release) -> Vector:
        """It knows of the site's examples only what was released."""
        count = max(float(release.values[-1]) / _COUNT, 0)
        direction = release.values[:-1] / (count + _DAMPING * release.deviation)
        if self._seeds:
            total, seeds = self._sum(self._seeds.at(weights))
            direction = direction + _REHEARSAL * total / seeds
        return weights - self._coordinates.update_along(_STEP * direction)

    def _sum(self, gradients: Iterator[Vector]) -> tuple[Doubles, int]:
        total, count = np.zeros(self._coordinates.size), 0
        for gradient in gradients:
            exact = gradient.astype(np.float64)
            total += exact / max(float(np.linalg.norm(exact)), _CLIP)
            count += 1
        return total, count
