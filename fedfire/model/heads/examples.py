"""Labelled features."""

from dataclasses import dataclass

from fedfire.core.arrays import Integers, Matrix

NO_FIRE, FIRE, SMOKE = 0, 1, 2


@dataclass(frozen=True)
class Examples:
    """``features`` is indexed by example, view and feature. The first view is unaltered."""

    features: Matrix
    labels: Integers

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def plain(self) -> Matrix:
        return self.features[:, 0]
