"""How the server steps along an aggregate, with arithmetic that is exact on every processor.

Reference for FedAdam: Reddi et al., "Adaptive Federated Optimization", 2021.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fedfire.core.arrays import Matrix, Vector
from fedfire.model.heads.settings import TrainingSettings
from fedfire.rounds.state import State

_BETA1 = 0.9
_BETA2 = 0.99
_TAU = 1e-3


@dataclass(frozen=True)
class ServerOptimizer:
    """The server's step: plain descent, or FedAdam if it is ``adaptive``."""

    learning_rate: float = 1
    adaptive: bool = False

    @classmethod
    def of(cls, settings: TrainingSettings) -> Self:
        return cls(settings.server_learning_rate, settings.algorithm == "fedadam")

    def step(self, state: State, aggregate: Vector) -> tuple[Vector, Matrix | None]:
        """The next weights, and the next moments."""
        if not self.adaptive:
            step = aggregate if self.learning_rate == 1 else self.learning_rate * aggregate
            return state.weights - step, None

        first, second = np.zeros((2, 1), np.float32) if state.moments is None else state.moments
        first = _BETA1 * first + (1 - _BETA1) * aggregate
        second = _BETA2 * second + (1 - _BETA2) * aggregate * aggregate
        weights = state.weights - self.learning_rate * first / (np.sqrt(second) + _TAU)
        return weights, np.stack([first, second])
