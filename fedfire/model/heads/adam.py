"""Adam, in place, in pieces that stay in the processor's cache.

References: Kingma and Ba, "Adam: A Method for Stochastic Optimization", 2015; Loshchilov and
Hutter, "Decoupled Weight Decay Regularization", 2019.
"""

import math

import numpy as np

from fedfire.core.arrays import Vector, aligned_zeros

_BETA1 = 0.9
_BETA2 = 0.999
_EPSILON = 1e-8
_PIECE_SIZE = 65_536


class Adam:
    """An optimiser that steps ``weights`` along whatever ``gradient`` holds, and uses that up."""

    def __init__(
        self, weights: Vector, gradient: Vector, learning_rate: float, weight_decay: float = 0
    ) -> None:
        self._learning_rate = learning_rate
        self._shrink = 1 - learning_rate * weight_decay
        self._steps = 0
        # The moments are kept without their (1 - beta) factors, which saves two passes.
        first_moment = aligned_zeros(weights.size)
        second_moment = aligned_zeros(weights.size)
        vectors = (weights, gradient, first_moment, second_moment)
        self._pieces = [
            [vector[start : start + _PIECE_SIZE] for vector in vectors]
            for start in range(0, weights.size, _PIECE_SIZE)
        ]

    def step(self) -> None:
        self._steps += 1
        first_scale = (1 - _BETA1) / (1 - _BETA1**self._steps)
        second_scale = math.sqrt((1 - _BETA2) / (1 - _BETA2**self._steps))
        beta1 = np.float32(_BETA1)
        beta2 = np.float32(_BETA2)
        epsilon = np.float32(_EPSILON / second_scale)
        rate = np.float32(self._learning_rate * first_scale / second_scale)

        # ``work`` holds the gradient, then its square, the denominator, and at last the step.
        for weights, work, first, second in self._pieces:
            first *= beta1
            first += work
            np.square(work, out=work)
            second *= beta2
            second += work
            np.sqrt(second, out=work)
            work += epsilon
            np.divide(first, work, out=work)
            work *= rate
            if self._shrink != 1:
                weights *= self._shrink
            weights -= work
