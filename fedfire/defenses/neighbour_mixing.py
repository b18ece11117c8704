"""Replaces each update with the mean of its n - f nearest, itself included.

Reference: Allouah et al., "Fixing by Mixing", 2023.
"""

from fedfire.core.arrays import Doubles
from fedfire.defenses.base import AssumesAttackers, PreAggregator
from fedfire.defenses.decision import lowest
from fedfire.defenses.round import Round


class NeighbourMixing(AssumesAttackers, PreAggregator):
    def mixing(self, round: Round) -> Doubles:
        count = len(round) - self.assumed(len(round))
        return lowest(round.squared_distances, count) / count
