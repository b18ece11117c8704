"""Sends nothing. With ``fedavg`` this is the yardstick: the honest nodes alone."""

from fedfire.arrays import Vector
from fedfire.attacks.base import Attack, LocalView


class Silent(Attack):
    def tamper(self, update: Vector, view: LocalView) -> None:
        return None
