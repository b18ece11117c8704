"""The attacker's own update, times a number.

Reference: "Byzantine-Robust Federated Fire Detection with a Rotating Coordinator", section 4.
"""

from pydantic import Field

from fedfire.attacks.base import Attack, LocalView
from fedfire.core.arrays import Vector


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
