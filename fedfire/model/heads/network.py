"""What a round needs of a model, whatever its layers."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from fedfire.core.arrays import Integers, Layout, Matrix, Vector


class Network(Protocol):
    """A classifier without state: its weights are passed in, as one flat vector."""

    @property
    def layout(self) -> Layout: ...

    @property
    def classes(self) -> int: ...

    @property
    def hidden(self) -> int:
        """The number of units under dropout."""

    @property
    def input_layers(self) -> Mapping[str, slice]:
        """The linear layers that read the features, and the columns that each reads."""

    def initial_weights(self, random: np.random.Generator) -> Vector: ...

    def probabilities(self, weights: Vector, features: Matrix) -> Matrix: ...

    def gradient(
        self,
        weights: Vector,
        features: Matrix,
        labels: Integers,
        importance: Vector,
        dropout: Matrix,
        out: Vector,
    ) -> None: ...
