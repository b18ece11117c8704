"""Honest training on false labels."""

import numpy as np

from fedfire.attacks.base import Attack
from fedfire.core.arrays import Integers


class LabelFlip(Attack):
    def relabel(self, labels: Integers, classes: int = 2) -> Integers:
        return np.maximum(classes - 1 - labels, 0)


class HideFire(Attack):
    """Every fire is labelled no fire."""

    def relabel(self, labels: Integers, classes: int = 2) -> Integers:
        return np.zeros_like(labels)
