"""Gaussian noise added to every value.

Reference: "Byzantine-Robust Federated Fire Detection with a Rotating Coordinator", section 4.
"""

import numpy as np
from pydantic import Field

from fedfire.arrays import Vector
from fedfire.attacks.base import Attack, LocalView


class GaussianNoise(Attack):
    sigma: float = Field(0.1, gt=0)

    def tamper(self, update: Vector, view: LocalView) -> Vector:
        return update + self.sigma * view.random.standard_normal(update.size, np.float32)
