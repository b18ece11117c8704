"""Multi-Krum's n - 2f updates; of those, in each coordinate, the n - 4f nearest to their median.

Reference: El Mhamdi, Guerraoui and Rouault, "The Hidden Vulnerability of Distributed Learning in
Byzantium", 2018.
"""

import numpy as np

from fedfire.core.arrays import Matrix, Vector
from fedfire.defenses.base import AssumesAttackers, Rule
from fedfire.defenses.decision import Decision
from fedfire.defenses.kernels import sort_columns, weighted_sum
from fedfire.defenses.krum import MultiKrum
from fedfire.defenses.round import Round


class Bulyan(AssumesAttackers, Rule):
    """Its guarantee needs 4f + 3 nodes. With fewer it goes on, while one value is left."""

    def decide(self, round: Round) -> Decision:
        attackers = min(self.assumed(len(round)), (len(round) - 1) // 4)
        chosen = MultiKrum(attackers=attackers, select=None).decide(round).weights > 0
        count = len(round) - 4 * attackers
        return Decision(combine=lambda updates: _mean_around_median(updates[chosen], count))


def _mean_around_median(rows: Matrix, count: int) -> Vector:
    ordered = sort_columns(rows)
    median = (ordered[(len(rows) - 1) // 2] + ordered[len(rows) // 2]) / 2
    # The nearest values are neighbours: their window slides up while that brings it nearer.
    first = (median - ordered[:-count] > ordered[count:] - median).sum(axis=0)
    nearest = np.take_along_axis(ordered, first + np.arange(count)[:, None], axis=0)
    return weighted_sum(np.full(count, 1 / count), nearest)
