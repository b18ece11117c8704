"""Krum and the rules that build on it."""

import numpy as np
from pydantic import Field

from fedfire.core.arrays import Doubles, Matrix, Vector
from fedfire.defenses.base import AssumesAttackers, Rule
from fedfire.defenses.decision import Decision, lowest, mean_of
from fedfire.defenses.kernels import sort_columns, weighted_sum
from fedfire.defenses.round import Round

# The updates with the least sum of squared distances to their n - f - 2 nearest neighbours.
#
# Reference: Blanchard, El Mhamdi, Guerraoui and Stainer, "Machine Learning with Adversaries", 2017.


class Krum(AssumesAttackers, Rule):
    def decide(self, round: Round) -> Decision:
        return Decision(
            mean_of(lowest(_scores(round.squared_distances, self.assumed(len(round))), 1))
        )


class MultiKrum(AssumesAttackers, Rule):
    """The mean of ``select`` updates, n - 2f by default. Flower's is not ``iterative``."""

    select: int | None = Field(None, ge=1)
    iterative: bool = True

    def decide(self, round: Round) -> Decision:
        attackers = self.assumed(len(round))
        count = min(self.select or len(round) - 2 * attackers, len(round))
        if not self.iterative:
            return Decision(mean_of(lowest(_scores(round.squared_distances, attackers), count)))
        chosen = np.zeros(len(round), np.bool_)
        for _ in range(count):
            left = np.flatnonzero(~chosen)
            scores = _scores(round.squared_distances[np.ix_(left, left)], attackers)
            chosen[left[scores.argmin()]] = True
        return Decision(mean_of(chosen))


def _scores(squared_distances: Doubles, attackers: int) -> Doubles:
    neighbours = max(1, len(squared_distances) - attackers - 2)
    scores: Doubles = np.sort(squared_distances)[:, 1 : neighbours + 1].sum(axis=1)
    return scores


# Multi-Krum's n - 2f updates; of those, in each coordinate, the n - 4f nearest to their median.
#
# Reference: El Mhamdi, Guerraoui and Rouault, "The Hidden Vulnerability of Distributed Learning in
# Byzantium", 2018.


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
