"""Steps before a rule."""

import numpy as np
from pydantic import Field

from fedfire.core.arrays import Doubles
from fedfire.defenses.base import AssumesAttackers, PreAggregator
from fedfire.defenses.decision import lowest
from fedfire.defenses.round import Round, clipping

# Clips the 2 (f / n) (n - f) longest updates to the length of the next.
#
# Reference: Allouah et al., "Adaptive Gradient Clipping for Robust Federated Learning", 2025.


class AdaptiveClipping(AssumesAttackers, PreAggregator):
    def mixing(self, round: Round) -> Doubles:
        nodes, attackers = len(round), self.assumed(len(round))
        clipped = 2 * attackers * (nodes - attackers) // nodes
        return np.diag(clipping(round.norms, np.sort(round.norms)[nodes - 1 - clipped]))


# Replaces each update with the mean of its n - f nearest, itself included.
#
# Reference: Allouah et al., "Fixing by Mixing", 2023.


class NeighbourMixing(AssumesAttackers, PreAggregator):
    def mixing(self, round: Round) -> Doubles:
        count = len(round) - self.assumed(len(round))
        return lowest(round.squared_distances, count) / count


# Averages the updates in random buckets, so that a rule sees fewer and more alike ones.
#
# Reference: Karimireddy, He and Jaggi, "Byzantine-Robust Learning on Heterogeneous Datasets via
# Bucketing", 2022.


class Bucketing(PreAggregator):
    size: int = Field(2, ge=1)

    def mixing(self, round: Round) -> Doubles:
        buckets = round.random(f"bucketing-{round.stage}").permutation(len(round)) // self.size
        members = buckets == np.unique(buckets)[:, None]
        mixing: Doubles = members / members.sum(axis=1, keepdims=True)
        return mixing
