"""The updates with the least sum of squared distances to their n - f - 2 nearest neighbours.

Reference: Blanchard, El Mhamdi, Guerraoui and Stainer, "Machine Learning with Adversaries", 2017.
"""

import numpy as np
from pydantic import Field

from fedfire.core.arrays import Doubles
from fedfire.defenses.base import AssumesAttackers, Rule
from fedfire.defenses.decision import Decision, lowest, mean_of
from fedfire.defenses.round import Round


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
