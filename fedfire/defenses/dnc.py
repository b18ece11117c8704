"""Divide and conquer: drops the updates that stand out along the top principal component.

Reference: Shejwalkar and Houmansadr, "Manipulating the Byzantine", 2021.
"""

import numpy as np
from pydantic import Field

from fedfire.core.arrays import Doubles
from fedfire.defenses.base import AssumesAttackers, Rule
from fedfire.defenses.decision import Decision, lowest, mean_of
from fedfire.defenses.round import Round


class DivideAndConquer(AssumesAttackers, Rule):
    """The mean of the updates that are among the least outlying in every subsample.

    Each subsample of the coordinates drops ``filtering`` times f updates.
    """

    coordinates: int = Field(10_000, ge=1)
    iterations: int = Field(5, ge=1)
    filtering: float = Field(1, ge=0)

    def decide(self, round: Round) -> Decision:
        scores = round.score("dnc", lambda: self._outlier_scores(round))
        kept = max(1, len(round) - int(self.filtering * self.assumed(len(round))))
        votes = lowest(scores, kept).sum(axis=0)
        return Decision(mean_of(votes == votes.max()))  # The intersection, unless it is empty.

    def _outlier_scores(self, round: Round) -> list[Doubles]:
        random = round.random("dnc")
        size = round.updates.shape[1]
        scores = []
        for _ in range(self.iterations):
            columns = np.sort(random.choice(size, min(self.coordinates, size), replace=False))
            sample = round.updates.take(columns, axis=1).astype(np.float64)
            sample -= sample.mean(axis=0)
            variances, components = np.linalg.eigh(sample @ sample.T)
            scores.append(variances[-1] * components[:, -1] ** 2)
        return scores
