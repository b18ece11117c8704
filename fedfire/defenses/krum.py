"""Krum and the rules that build on it. They choose the updates that lie nearest to the others.

Reference: Blanchard, El Mhamdi, Guerraoui and Stainer, "Machine Learning with Adversaries", 2017.
"""

import numpy as np
from pydantic import Field

from fedfire.core.arrays import Doubles, Matrix, Vector
from fedfire.defenses.base import AssumesAttackers, Rule
from fedfire.defenses.decision import Decision, lowest, mean_of
from fedfire.defenses.kernels import sort_columns, weighted_sum
from fedfire.defenses.round import Round


class Krum(AssumesAttackers, Rule):
    """The update with the least sum of squared distances to its n - f - 2 nearest neighbours."""

    def decide(self, round: Round) -> Decision:
        scores = _krum_scores(round.squared_distances, self.assumed(len(round)))
        return Decision(mean_of(lowest(scores, 1)))


class MultiKrum(AssumesAttackers, Rule):
    """The mean of ``select`` updates that Krum chooses, n - 2f by default.

    An ``iterative`` one scores the remaining updates again after each choice. Flower's does not.
    """

    select: int | None = Field(None, ge=1)
    iterative: bool = True

    def decide(self, round: Round) -> Decision:
        attackers = self.assumed(len(round))
        count = min(self.select or len(round) - 2 * attackers, len(round))
        if not self.iterative:
            scores = _krum_scores(round.squared_distances, attackers)
            return Decision(mean_of(lowest(scores, count)))

        chosen = np.zeros(len(round), np.bool_)
        for _ in range(count):
            remaining = np.flatnonzero(~chosen)
            scores = _krum_scores(round.squared_distances[np.ix_(remaining, remaining)], attackers)
            chosen[remaining[scores.argmin()]] = True
        return Decision(mean_of(chosen))


class Bulyan(AssumesAttackers, Rule):
    """Of Multi-Krum's n - 2f updates, each coordinate's n - 4f values nearest to their median.

    Its guarantee needs 4f + 3 nodes. With fewer it goes on, while one value is left.

    Reference: El Mhamdi, Guerraoui and Rouault, "The Hidden Vulnerability of Distributed Learning
    in Byzantium", 2018.
    """

    def decide(self, round: Round) -> Decision:
        attackers = min(self.assumed(len(round)), (len(round) - 1) // 4)
        chosen = MultiKrum(attackers=attackers, select=None).decide(round).weights > 0
        count = len(round) - 4 * attackers
        return Decision(combine=lambda updates: _mean_around_median(updates[chosen], count))


def _krum_scores(squared_distances: Doubles, attackers: int) -> Doubles:
    neighbours = max(1, len(squared_distances) - attackers - 2)
    scores: Doubles = np.sort(squared_distances)[:, 1 : neighbours + 1].sum(axis=1)
    return scores


def _mean_around_median(rows: Matrix, count: int) -> Vector:
    ordered = sort_columns(rows)
    median = (ordered[(len(rows) - 1) // 2] + ordered[len(rows) // 2]) / 2
    # The nearest values are neighbours: their window slides up while that brings it nearer.
    first = (median - ordered[:-count] > ordered[count:] - median).sum(axis=0)
    nearest = np.take_along_axis(ordered, first + np.arange(count)[:, None], axis=0)
    return weighted_sum(np.full(count, 1 / count), nearest)
