"""The geometric median of the updates, by smoothed Weiszfeld iterations.

The point is a weighted mean of the updates, so the iterations need only their Gram matrix.

Reference: Pillutla, Kakade and Harchaoui, "Robust Aggregation for Federated Learning", 2022.
"""

import numpy as np

from fedfire.core.arrays import Doubles
from fedfire.defenses.base import Rule
from fedfire.defenses.decision import Decision, exact_product
from fedfire.defenses.round import Round, squared_distances

_ITERATIONS = 100
_SMOOTHING = 1e-4  # Of the usual distance. A Gram matrix of float32 rows resolves no less.


class GeometricMedian(Rule):
    """The point with the least sum of distances to the updates."""

    def decide(self, round: Round) -> Decision:
        weights, _ = geometric_median(round.gram)
        return Decision(weights)


def geometric_median(gram: Doubles) -> tuple[Doubles, Doubles]:
    """The median as a weight for each row, and each row's distance from it."""
    distances = np.median(np.sqrt(squared_distances(gram)), axis=1)
    min_distance = max(_SMOOTHING * distances.min(), 1e-30)
    for _ in range(_ITERATIONS):
        weights = 1 / np.maximum(distances, min_distance)
        weights /= weights.sum()
        products = exact_product(weights, gram)
        squares = gram.diagonal() - 2 * products + (weights * products).sum()
        distances = np.sqrt(np.maximum(squares, 0))
    return weights, distances
