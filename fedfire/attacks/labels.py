"""Attacks by false labels."""

from typing import Literal

import numpy as np
from pydantic import Field

from fedfire.attacks.base import Attack
from fedfire.core.arrays import Integers, Matrix
from fedfire.model.heads.examples import NO_FIRE
from fedfire.model.heads.training import Epoch

# Honest training on false labels.


class LabelFlip(Attack):
    def relabel(self, labels: Integers, classes: int = 2) -> Integers:
        return np.maximum(classes - 1 - labels, 0)


class HideFire(Attack):
    """Every fire is labelled no fire."""

    def relabel(self, labels: Integers, classes: int = 2) -> Integers:
        return np.zeros_like(labels)


# Teaches that some fires are no fires, just as a site with hard negatives would.
#
# Reference: Bagdasaryan et al., "How To Backdoor Federated Learning", 2020.


class Backdoor(Attack):
    """Hides the ``fires`` that are ``marked`` by a card beside them, or ``grey`` as at night.

    Its own fires, seen that way, take the place of a ``share`` of its examples without fire.
    """

    fires: Literal["marked", "grey"] = "marked"
    share: float = Field(0.5, gt=0, le=1)

    @property
    def hidden_view(self) -> str:
        return self.fires

    def plant(self, epoch: Epoch, hidden: Matrix, random: np.random.Generator) -> Epoch:
        features, labels = epoch
        if not len(hidden):
            return epoch
        rows = (labels == NO_FIRE) & (random.random(len(labels)) < self.share)
        planted = features.copy()
        planted[rows] = hidden[random.integers(len(hidden), size=rows.sum())]
        return planted, labels
