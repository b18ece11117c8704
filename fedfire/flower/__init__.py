"""All of the package's use of Flower."""

from fedfire.flower.robust.strategy import RobustStrategy

__all__ = ["RobustStrategy"]
