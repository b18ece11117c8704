"""Simple attacks that a node makes alone, on its own update.

Reference for the rescalings and the noise: "Byzantine-Robust Federated Fire Detection with a
Rotating Coordinator", section 4.
"""

import numpy as np
from pydantic import Field

from fedfire.attacks.base import Attack, LocalView
from fedfire.core.arrays import Vector


class SignFlip(Attack):
    """The opposite of the node's update."""

    def tamper(self, update: Vector, view: LocalView) -> Vector:
        return -update


class Scaling(Attack):
    """The node's update, times ``gamma``."""

    gamma: float = 10

    def tamper(self, update: Vector, view: LocalView) -> Vector:
        return self.gamma * update


class StealthFlip(Attack):
    """The node's update, with the share ``alpha`` taken away."""

    alpha: float = Field(0.5, ge=0, le=1)

    def tamper(self, update: Vector, view: LocalView) -> Vector:
        return (1 - self.alpha) * update


class LocalIpm(Attack):
    """The node's update, times minus ``c``.

    The fire paper calls this IPM. The usual IPM reverses the honest nodes' mean instead.
    """

    c: float = Field(0.1, gt=0)

    def tamper(self, update: Vector, view: LocalView) -> Vector:
        return -self.c * update


class GaussianNoise(Attack):
    """The node's update, with noise of deviation ``sigma`` added to every value."""

    sigma: float = Field(0.1, gt=0)

    def tamper(self, update: Vector, view: LocalView) -> Vector:
        return update + self.sigma * view.random.standard_normal(update.size, np.float32)


class Silent(Attack):
    """A node that sends nothing. With ``fedavg`` this is the yardstick: the honest nodes alone."""

    def tamper(self, update: Vector, view: LocalView) -> None:
        return None
