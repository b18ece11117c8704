"""Sends nothing. With ``fedavg`` this is the yardstick: the honest nodes alone."""

from fedfire.attacks.base import Attack, LocalView
from fedfire.core.arrays import Vector


class Silent(Attack):
    def tamper(self, update: Vector, view: LocalView) -> None:
        return None
