"""Attacks that a node makes alone."""

import numpy as np
from pydantic import Field

from fedfire.attacks.base import Attack, LocalView
from fedfire.core.arrays import Vector

# The attacker's own update, times a number.
#
# Reference: "Byzantine-Robust Federated Fire Detection with a Rotating Coordinator", section 4.


class SignFlip(Attack):
    def tamper(self, update: Vector, view: LocalView) -> Vector:
        return -update


class Scaling(Attack):
    gamma: float = 10

    def tamper(self, update: Vector, view: LocalView) -> Vector:
        return self.gamma * update


class StealthFlip(Attack):
    alpha: float = Field(0.5, ge=0, le=1)

    def tamper(self, update: Vector, view: LocalView) -> Vector:
        return (1 - self.alpha) * update


class LocalIpm(Attack):
    """What the fire paper calls IPM. The usual IPM reverses the honest nodes' mean instead."""

    c: float = Field(0.1, gt=0)

    def tamper(self, update: Vector, view: LocalView) -> Vector:
        return -self.c * update


# Gaussian noise added to every value.
#
# Reference: "Byzantine-Robust Federated Fire Detection with a Rotating Coordinator", section 4.


class GaussianNoise(Attack):
    sigma: float = Field(0.1, gt=0)

    def tamper(self, update: Vector, view: LocalView) -> Vector:
        return update + self.sigma * view.random.standard_normal(update.size, np.float32)


# Sends nothing. With ``fedavg`` this is the yardstick: the honest nodes alone.


class Silent(Attack):
    def tamper(self, update: Vector, view: LocalView) -> None:
        return None
