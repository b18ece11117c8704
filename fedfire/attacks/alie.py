"""A little is enough: the honest mean, moved by z standard deviations in every coordinate.

Reference: Baruch, Baruch and Goldberg, "A Little Is Enough", 2019.
"""

from statistics import NormalDist

from fedfire.attacks.base import Insight, OmniscientAttack
from fedfire.attacks.search import strongest
from fedfire.core.arrays import Vector

_USUAL_Z = 1.5


class Alie(OmniscientAttack):
    z: float | None = None

    def forge(self, insight: Insight) -> Vector:
        z = _largest_unnoticed(insight.nodes, insight.attackers) if self.z is None else self.z
        return insight.mean - z * insight.deviation


class SearchedAlie(OmniscientAttack):
    def forge(self, insight: Insight) -> Vector:
        return strongest(lambda z: insight.mean - z * insight.deviation, insight)


def _largest_unnoticed(nodes: int, attackers: int) -> float:
    """The paper's quantile. For one attacker in five it is 0, which would be no attack."""
    supporters = nodes // 2 + 1 - attackers
    share = (nodes - attackers - supporters) / (nodes - attackers)
    return NormalDist().inv_cdf(share) if 0.5 < share < 1 else _USUAL_Z
