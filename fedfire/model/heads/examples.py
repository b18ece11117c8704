"""Labelled features."""

from dataclasses import dataclass

from fedfire.core.arrays import Integers, Matrix

# The class numbers.
NO_FIRE = 0
FIRE = 1
SMOKE = 2


@dataclass(frozen=True)
class Examples:
    """Features with their class numbers.

    ``features`` is indexed by example, view and feature. The first view is unaltered.
    """

    features: Matrix
    labels: Integers

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def plain(self) -> Matrix:
        return self.features[:, 0]
