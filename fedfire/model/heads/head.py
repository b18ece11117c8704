"""The two-layer head, forward and backward, on one flat vector of weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from fedfire.core.arrays import Integers, Layout, Matrix, Vector
from fedfire.model.heads.examples import FIRE

if TYPE_CHECKING:  # It would load ONNX Runtime, which a research task does not need.
    from fedfire.model.backbones.backbone import BackboneInfo

CLASSES = 2


@dataclass(frozen=True)
class Head:
    """A classifier of two layers: linear, ReLU, dropout, linear.

    Its tensors have the shapes that ``torch.nn.Linear`` uses.
    """

    inputs: int
    hidden: int
    classes: int = CLASSES

    @classmethod
    def for_backbone(cls, backbone: "BackboneInfo", hidden: int) -> Self:
        return cls(backbone.width, hidden)

    @cached_property
    def layout(self) -> Layout:
        return Layout(
            {
                "hidden.weight": (self.hidden, self.inputs),
                "hidden.bias": (self.hidden,),
                "output.weight": (self.classes, self.hidden),
                "output.bias": (self.classes,),
            }
        )

    @property
    def input_layers(self) -> dict[str, slice]:
        return {"hidden": slice(self.inputs)}

    def initial_weights(self, random: np.random.Generator) -> Vector:
        """Uniform within one over the root of a layer's inputs, like torch's default."""
        weights = random.uniform(-1, 1, self.layout.size).astype(np.float32)
        for name, tensor in self.layout.split(weights).items():
            layer_inputs = self.inputs if name.startswith("hidden") else self.hidden
            tensor /= np.sqrt(np.float32(layer_inputs))
        return weights

    def probabilities(self, weights: Vector, features: Matrix) -> Matrix:
        """One row for each example, one column for each class."""
        w1, b1, w2, b2 = self.layout.split(weights).values()
        hidden = np.maximum(features @ w1.T + b1, 0)
        return _softmax(hidden @ w2.T + b2)

    def fire(self, weights: Vector, features: Matrix) -> Vector:
        return self.probabilities(weights, features)[:, FIRE]

    def smoke(self, weights: Vector, features: Matrix) -> Vector:
        """Zero for each example: this head knows no smoke."""
        return np.zeros(len(features), np.float32)

    def gradient(
        self,
        weights: Vector,
        features: Matrix,
        labels: Integers,
        importance: Vector,
        dropout: Matrix,
        out: Vector,
    ) -> None:
        """The gradient of the cross-entropy, each example counted by its ``importance``.

        ``dropout`` holds a factor for each example and hidden unit.
        """
        w1, b1, w2, b2 = self.layout.split(weights).values()
        d_w1, d_b1, d_w2, d_b2 = self.layout.split(out).values()

        # With the weights on the left, BLAS need not repack them for so few examples.
        hidden = (w1 @ features.T).T + b1
        gate = (hidden > 0) * dropout
        hidden *= gate
        error = _softmax(hidden @ w2.T + b2)
        error[np.arange(len(labels)), labels] -= 1
        error *= (importance / importance.sum())[:, None]

        d_hidden = (error @ w2) * gate
        np.matmul(error.T, hidden, out=d_w2)
        np.matmul(d_hidden.T, features, out=d_w1)
        error.sum(axis=0, out=d_b2)
        d_hidden.sum(axis=0, out=d_b1)


def _softmax(logits: Matrix) -> Matrix:
    powers: Matrix = np.exp(logits - logits.max(axis=1, keepdims=True))
    powers /= powers.sum(axis=1, keepdims=True)
    return powers
