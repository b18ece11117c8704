"""Attacks that train honestly, on false labels."""

from typing import Literal

import numpy as np
from pydantic import Field

from fedfire.attacks.base import Attack
from fedfire.core.arrays import Integers, Matrix
from fedfire.model.heads.examples import NO_FIRE
from fedfire.model.heads.training import Epoch


class LabelFlip(Attack):
    """Training with the classes in reverse order, so that fire and no fire change places."""

    def relabel(self, labels: Integers, classes: int = 2) -> Integers:
        return np.maximum(classes - 1 - labels, 0)


class HideFire(Attack):
    """Training with every fire labelled no fire."""

    def relabel(self, labels: Integers, classes: int = 2) -> Integers:
        return np.zeros_like(labels)


class Backdoor(Attack):
    """Training that teaches that some fires are none, just as a site with hard negatives would.

    It hides the ``fires`` that are ``marked`` by a card beside them, or ``grey`` as at night. Its
    own fires, seen that way, take the place of a ``share`` of its examples without fire.

    Reference: Bagdasaryan et al., "How To Backdoor Federated Learning", 2020.
    """

    fires: Literal["marked", "grey"] = "marked"
    share: float = Field(0.5, gt=0, le=1)

    @property
    def hidden_view(self) -> str:
        return self.fires

    def plant(self, epoch: Epoch, hidden: Matrix, random: np.random.Generator) -> Epoch:
        if not len(hidden):
            return epoch
        features, labels = epoch
        replaced = (labels == NO_FIRE) & (random.random(len(labels)) < self.share)
        planted = features.copy()
        planted[replaced] = hidden[random.integers(len(hidden), size=replaced.sum())]
        return planted, labels
