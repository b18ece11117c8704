"""Gaussian noise added to every value.

Reference: "Byzantine-Robust Federated Fire Detection with a Rotating Coordinator", section 4.
"""

import numpy as np
from pydantic import Field

from fedfire.attacks.base import Attack, LocalView
from fedfire.core.arrays import Vector


class GaussianNoise(Attack):
    sigma: float = Field(0.1, gt=0)

    def tamper(self, update: Vector, view: LocalView) -> Vector:
        return update + self.sigma * view.random.standard_normal(update.size, np.float32)
