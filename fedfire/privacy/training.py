"""A private site's round: one noised sum of its units' clipped gradients, and a step along it.

Reference: Abadi et al., "Deep Learning with Differential Privacy", 2016; here without sampling,
and with a unit of several examples in place of one.
"""

from collections.abc import Container, Iterator, Sequence

import numpy as np

from fedfire.core.arrays import Doubles, Integers, Vector
from fedfire.model.heads.examples import Examples
from fedfire.model.heads.training import NO_DROPOUT, balancing
from fedfire.privacy.ledger import Release
from fedfire.privacy.whitening import Coordinates

_CLIP = 0.2
_COUNT = 0.2  # What each unit adds to the count, of the length one that it has in all.
_STEP, _PUBLIC_STEP = 20, 2
_LONGEST_STEP = 0.5  # Without its noise. Many units of one room would overshoot.
_DAMPING = 120  # In deviations of the noise. A small or noisy site takes shorter steps.


class UnitGradients:
    """``units`` has each unit's rows. All its views count, and its classes count alike.

    Those whose rows are ``with_offset`` take their gradient at the coordinates' offset.
    """

    def __init__(
        self,
        coordinates: Coordinates,
        examples: Examples,
        units: Sequence[Integers],
        with_offset: Container[int] = (),
    ) -> None:
        self._with_offset = with_offset
        self._coordinates, self._units, self._labels = coordinates, units, examples.labels
        self._features = [
            coordinates.inputs(np.concatenate(examples.features[own])) for own in units
        ]
        self._views = examples.features.shape[1]

    def at(self, weights: Vector, labels: Integers | None = None) -> Iterator[Vector]:
        """Each depends on no other unit, and is finite whatever the model and the images are."""
        network = self._coordinates.network
        plain, shifted = map(
            self._coordinates.to_whitened, (weights, weights + self._coordinates.offset)
        )
        for rows, features in zip(self._units, self._features, strict=True):
            own = (self._labels if labels is None else labels)[rows].repeat(self._views)
            out = np.empty_like(weights)
            whitened = shifted if int(rows[0]) in self._with_offset else plain
            network.gradient(whitened, features, own, balancing(own), NO_DROPOUT, out)
            gradient = out[self._coordinates.trained]
            yield gradient if np.isfinite(gradient).all() else np.zeros_like(gradient)


class PrivateTraining:
    """The public ``seeds`` cost no privacy. They keep a site's step from forgetting a class."""

    def __init__(
        self, coordinates: Coordinates, own: UnitGradients, seeds: Examples | None
    ) -> None:
        self._coordinates, self._own, self._seeds = coordinates, own, None
        if seeds:
            units = list(np.arange(len(seeds))[:, None])
            self._seeds = UnitGradients(coordinates, seeds, units, range(len(seeds)))

    def clipped_sum(self, weights: Vector, labels: Integers) -> Doubles:
        """With the count last. One unit moves it by a length of at most one."""
        total, count = self._sum(self._own.at(weights, labels))
        return np.append((1 - _COUNT**2) ** 0.5 * total, _COUNT * count)

    def step(self, weights: Vector, release: Release) -> Vector:
        """It knows of the site's examples only what was released."""
        count = max(float(release.values[-1]) / _COUNT, 0)
        noised, deviation = release.values[:-1], release.deviation
        signal = max(float(noised @ noised) - noised.size * deviation**2, 0) ** 0.5
        step = noised / max((count + _DAMPING * deviation) / _STEP, signal / _LONGEST_STEP)
        if self._seeds:
            total, seeds = self._sum(self._seeds.at(weights))
            step = step + _PUBLIC_STEP * total / seeds
        return weights - self._coordinates.update_along(step)

    def _sum(self, gradients: Iterator[Vector]) -> tuple[Doubles, int]:
        total, count = np.zeros(self._coordinates.size), 0
        for gradient in gradients:
            exact = gradient.astype(np.float64)
            total += exact / max(float(np.linalg.norm(exact)), _CLIP)
            count += 1
        return total, count
