"""A node's work in one round."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from fedfire.core.arrays import Doubles, Integers, Matrix, Vector, aligned_zeros
from fedfire.model.heads.adam import Adam
from fedfire.model.heads.examples import FIRE
from fedfire.model.heads.network import Network
from fedfire.model.heads.settings import TrainingSettings

NO_DROPOUT = np.ones((1, 1), np.float32)
_NORMS_AN_EPOCH = 20

Epoch: TypeAlias = tuple[Matrix, Integers]


@dataclass(frozen=True)
class LocalResult:
    """The weights after a node's training, and norms that trace their course.

    After one ``gradient`` the weights are doubles, so that subtracting them gives it back.
    """

    weights: Vector | Doubles
    weight_norms: list[float]


def train_locally(
    head: Network,
    start: Vector,
    draw_epoch: Callable[[], Epoch],
    settings: TrainingSettings,
    random: np.random.Generator,
) -> LocalResult:
    """Epochs of Adam, or with the ``gradient`` algorithm one gradient over all the examples.

    FedProx adds a pull towards ``start`` (Li et al., "Federated Optimization in Heterogeneous
    Networks", 2020).
    """
    importance_by_class = class_weights(head.classes, settings)
    weights = aligned_zeros(start.size)
    weights[:] = start
    gradient = aligned_zeros(start.size)

    def draw() -> tuple[Matrix, Integers, Vector, Matrix]:
        """An epoch's features and labels, with each example's importance and dropout."""
        features, labels = draw_epoch()
        # Later epochs follow from the random stream, so for them even no dropout is drawn.
        units = head.hidden if settings.dropout or settings.local_epochs > 1 else 1
        kept = random.random((len(labels), units), np.float32) >= settings.dropout
        dropout = np.divide(kept, 1 - settings.dropout, dtype=np.float32)
        return features, labels, importance_by_class[labels], dropout

    if settings.algorithm == "gradient":
        head.gradient(weights, *draw(), out=gradient)
        stepped = start - settings.server_learning_rate * gradient
        return LocalResult(start.astype(np.float64) - gradient, [float(np.linalg.norm(stepped))])

    adam = Adam(weights, gradient, settings.learning_rate, settings.weight_decay)
    norms = []
    for _ in range(settings.local_epochs):
        features, labels, importance, dropout = draw()
        stride = settings.batch_size * norm_stride(len(labels), settings)
        for first in range(0, len(labels), settings.batch_size):
            rows = slice(first, first + settings.batch_size)
            head.gradient(
                weights, features[rows], labels[rows], importance[rows], dropout[rows], gradient
            )
            if settings.proximal:
                gradient += settings.proximal * (weights - start)
            adam.step()
            if first % stride == 0:
                norms.append(float(weights @ weights) ** 0.5)
    return LocalResult(weights, norms)


def class_weights(classes: int, settings: TrainingSettings) -> Vector:
    """Each class's weight in the loss."""
    weights = np.ones(classes, np.float32)
    weights[FIRE] = settings.fire_weight
    return weights


def balancing(labels: Integers) -> Vector:
    """Each example's importance, such that the classes count alike."""
    return (1 / np.bincount(labels)[labels]).astype(np.float32)


def norm_stride(examples: int, settings: TrainingSettings) -> int:
    """After how many steps of an epoch the weights' norm is noted again."""
    return max(1, examples // settings.batch_size // _NORMS_AN_EPOCH)
