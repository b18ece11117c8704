"""Copies the honest update that lies furthest from the mean, to give it undue weight.

Reference: Karimireddy, He and Jaggi, "Byzantine-Robust Learning on Heterogeneous Datasets via
Bucketing", 2022.
"""

import numpy as np

from fedfire.attacks.base import Insight, OmniscientAttack
from fedfire.core.arrays import Vector


class Mimic(OmniscientAttack):
    def forge(self, insight: Insight) -> Vector:
        distances = np.linalg.norm(insight.honest - insight.mean, axis=1)
        copy: Vector = insight.honest[distances.argmax()].copy()
        return copy
