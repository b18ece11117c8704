"""Inner-product manipulation: minus epsilon times the honest mean.

Reference: Xie, Koyejo and Gupta, "Fall of Empires", 2019.
"""

from pydantic import Field

from fedfire.attacks.base import Insight, OmniscientAttack
from fedfire.attacks.search import strongest
from fedfire.core.arrays import Vector


class Ipm(OmniscientAttack):
    epsilon: float = Field(100, gt=0)

    def forge(self, insight: Insight) -> Vector:
        return -self.epsilon * insight.mean


class SearchedIpm(OmniscientAttack):
    def forge(self, insight: Insight) -> Vector:
        return strongest(lambda epsilon: -epsilon * insight.mean, insight)
