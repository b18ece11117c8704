"""Clips the 2 (f / n) (n - f) longest updates to the length of the next.

Reference: Allouah et al., "Adaptive Gradient Clipping for Robust Federated Learning", 2025.
"""

import numpy as np

from fedfire.core.arrays import Doubles
from fedfire.defenses.base import AssumesAttackers, PreAggregator
from fedfire.defenses.round import Round, clipping


class AdaptiveClipping(AssumesAttackers, PreAggregator):
    def mixing(self, round: Round) -> Doubles:
        nodes, attackers = len(round), self.assumed(len(round))
        clipped = 2 * attackers * (nodes - attackers) // nodes
        return np.diag(clipping(round.norms, np.sort(round.norms)[nodes - 1 - clipped]))
