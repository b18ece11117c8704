"""Keeps updates of ordinary length whose shares of signs lie in the largest cluster.

Reference: Xu, Huang, Song and Lan, "Byzantine-Robust Federated Learning through Collaborative
Malicious Gradient Filtering", 2022.
"""

import numpy as np
from numpy.typing import NDArray

from fedfire.core.arrays import Doubles
from fedfire.defenses.base import Rule
from fedfire.defenses.decision import Decision, mean_of
from fedfire.defenses.round import Round, clipping

_MIN_LENGTH = 0.1  # Times the median.
_MAX_LENGTH = 3
_SAMPLED_SHARE = 0.1  # Of the coordinates.
_MAX_SHIFTS = 30


class SignGuard(Rule):
    """The clipped mean of the updates whose length and shares of signs are both ordinary."""

    def decide(self, round: Round) -> Decision:
        median = float(np.median(round.norms))
        ordinary = (_MIN_LENGTH * median <= round.norms) & (round.norms <= _MAX_LENGTH * median)
        clustered = _largest_cluster(round.score("signs", lambda: _sign_shares(round)))
        return Decision(mean_of(ordinary & clustered) * clipping(round.norms, median))


def _sign_shares(round: Round) -> Doubles:
    """Each update's shares of positive values, negative ones and zeros, in a random slice."""
    size = round.updates.shape[1]
    length = max(1, int(_SAMPLED_SHARE * size))
    start = round.random("signguard").integers(size - length + 1)
    part = round.updates[:, start : start + length]
    counts = np.array([[np.count_nonzero(row > 0), np.count_nonzero(row < 0)] for row in part])
    shares = np.column_stack([counts, length - counts.sum(axis=1)]) / length
    scaled: Doubles = shares / (shares.max(axis=0) + 1e-8)
    return scaled


def _largest_cluster(points: Doubles) -> NDArray[np.bool_]:
    """Mean shift with a flat kernel, as wide as the usual reach to half of the points."""

    def distances(centres: Doubles) -> Doubles:
        lengths: Doubles = np.sqrt(np.square(centres[:, None] - points).sum(axis=2))
        return lengths

    width = np.sort(distances(points))[:, len(points) // 2].mean() + 1e-12
    near = distances(points) <= width
    for _ in range(_MAX_SHIFTS):
        centres = (near[:, :, None] * points).sum(axis=1) / near.sum(axis=1, keepdims=True)
        before = near
        near = distances(centres) <= width
        if (near == before).all():
            break

    # Of equally large clusters, the position decides, so that the nodes' order cannot.
    smallest_first = np.lexsort([*centres.round(9).T, near.sum(axis=1)])
    cluster: NDArray[np.bool_] = near[smallest_first[-1]]
    return cluster
