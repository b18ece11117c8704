"""All of the package's use of Flower."""

from fedfire.flower.robust import RobustStrategy

__all__ = ["RobustStrategy"]
