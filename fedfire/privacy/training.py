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

_CLIPPING_NORM = 0.2  # A gradient is clipped to this length, and then divided by it.
_COUNT_WEIGHT = 0.2  # What each unit adds to the count, of the length one that it has in all.
_STEP = 20
_PUBLIC_STEP = 2
_MAX_STEP_LENGTH = 0.5  # Without its noise. Many units of one room would overshoot.
_DAMPING = 120  # In deviations of the noise. A small or noisy site takes shorter steps.


class UnitGradients:
    """The gradient of each unit of a site's examples, in whitened coordinates.

    ``units`` has each unit's rows. All its views count, and its classes count alike. Those whose
    rows are ``with_offset`` take their gradient at the coordinates' offset.
    """

    def __init__(
        self,
        coordinates: Coordinates,
        examples: Examples,
        units: Sequence[Integers],
        with_offset: Container[int] = (),
    ) -> None:
        self._coordinates = coordinates
        self._units = units
        self._with_offset = with_offset
        self._labels = examples.labels
        self._views = examples.features.shape[1]
        self._features = [
            coordinates.inputs(np.concatenate(examples.features[rows])) for rows in units
        ]

    def at(self, weights: Vector, labels: Integers | None = None) -> Iterator[Vector]:
        """Each depends on no other unit, and is finite whatever the model and the images are."""
        if labels is None:
            labels = self._labels
        coordinates = self._coordinates
        plain = coordinates.to_whitened(weights)
        shifted = coordinates.to_whitened(weights + coordinates.offset)

        for rows, features in zip(self._units, self._features, strict=True):
            unit_labels = labels[rows].repeat(self._views)
            whitened = shifted if int(rows[0]) in self._with_offset else plain
            whole = np.empty_like(weights)
            coordinates.network.gradient(
                whitened, features, unit_labels, balancing(unit_labels), NO_DROPOUT, whole
            )
            gradient = whole[coordinates.trained]
            yield gradient if np.isfinite(gradient).all() else np.zeros_like(gradient)


class PrivateTraining:
    """The two halves of a private round: the sum that is noised, and the step along its release.

    The public ``seeds`` cost no privacy. They keep a site's step from forgetting a class.
    """

    def __init__(
        self, coordinates: Coordinates, gradients: UnitGradients, seeds: Examples | None
    ) -> None:
        self._coordinates = coordinates
        self._gradients = gradients
        self._seed_gradients = None
        if seeds:
            units = list(np.arange(len(seeds))[:, None])
            self._seed_gradients = UnitGradients(coordinates, seeds, units, range(len(seeds)))

    def clipped_sum(self, weights: Vector, labels: Integers) -> Doubles:
        """With the count last. One unit moves it by a length of at most one."""
        total, count = self._sum(self._gradients.at(weights, labels))
        gradient_weight = (1 - _COUNT_WEIGHT**2) ** 0.5
        return np.append(gradient_weight * total, _COUNT_WEIGHT * count)

    def step(self, weights: Vector, release: Release) -> Vector:
        """It knows of the site's examples only what was released."""
        noised = release.values[:-1]
        count = max(float(release.values[-1]) / _COUNT_WEIGHT, 0)
        noise_energy = noised.size * release.deviation**2
        signal_length = max(float(noised @ noised) - noise_energy, 0) ** 0.5
        damped_count = count + _DAMPING * release.deviation
        step = noised / max(damped_count / _STEP, signal_length / _MAX_STEP_LENGTH)

        if self._seed_gradients:
            total, seeds = self._sum(self._seed_gradients.at(weights))
            step = step + _PUBLIC_STEP * total / seeds
        return weights - self._coordinates.update_along(step)

    def _sum(self, gradients: Iterator[Vector]) -> tuple[Doubles, int]:
        total = np.zeros(self._coordinates.size)
        count = 0
        for gradient in gradients:
            exact = gradient.astype(np.float64)
            total += exact / max(float(np.linalg.norm(exact)), _CLIPPING_NORM)
            count += 1
        return total, count
