"""Steps that clip or mix the updates before a rule sees them."""

import numpy as np
from pydantic import Field

from fedfire.core.arrays import Doubles
from fedfire.defenses.base import AssumesAttackers, PreAggregator
from fedfire.defenses.decision import lowest
from fedfire.defenses.round import Round, clipping


class AdaptiveClipping(AssumesAttackers, PreAggregator):
    """A step that clips the 2 (f / n) (n - f) longest updates to the length of the next.

    Reference: Allouah et al., "Adaptive Gradient Clipping for Robust Federated Learning", 2025.
    """

    def mixing(self, round: Round) -> Doubles:
        nodes = len(round)
        attackers = self.assumed(nodes)
        clipped = 2 * attackers * (nodes - attackers) // nodes
        limit = np.sort(round.norms)[nodes - 1 - clipped]
        return np.diag(clipping(round.norms, limit))


class NeighbourMixing(AssumesAttackers, PreAggregator):
    """A step that replaces each update with the mean of its n - f nearest, itself included.

    Reference: Allouah et al., "Fixing by Mixing", 2023.
    """

    def mixing(self, round: Round) -> Doubles:
        neighbours = len(round) - self.assumed(len(round))
        return lowest(round.squared_distances, neighbours) / neighbours


class Bucketing(PreAggregator):
    """A step that averages random buckets of updates, so that a rule sees fewer, more alike ones.

    Reference: Karimireddy, He and Jaggi, "Byzantine-Robust Learning on Heterogeneous Datasets via
    Bucketing", 2022.
    """

    size: int = Field(2, ge=1)

    def mixing(self, round: Round) -> Doubles:
        places = round.random(f"bucketing-{round.stage}").permutation(len(round))
        buckets = places // self.size
        members = buckets == np.unique(buckets)[:, None]
        mixing: Doubles = members / members.sum(axis=1, keepdims=True)
        return mixing
