"""The heads of the two-stage detector, forward and backward, on one flat vector of weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from fedfire.core.arrays import Integers, Layout, Matrix, Vector
from fedfire.model.heads.examples import FIRE, SMOKE

if TYPE_CHECKING:
    from fedfire.model.backbones.backbone import BackboneInfo


@dataclass(frozen=True)
class TwoStageHead:
    """Two heads as one model: the screener's of two layers, and the verifier's of one.

    The features are the screener's ``inputs``, then the verifier's ``embedding``. Each head gives
    a logit of flames and one of smoke. Nobody says whether a picture of flames shows smoke too, so
    the second learns only from pictures without flames, and a picture can reach both thresholds.
    """

    inputs: int
    hidden: int
    embedding: int
    classes: int = 3

    @classmethod
    def for_backbone(cls, backbone: "BackboneInfo", hidden: int) -> Self:
        return cls(backbone.screener_width, hidden, backbone.width - backbone.screener_width)

    @cached_property
    def layout(self) -> Layout:
        return Layout(
            {
                "hidden.weight": (self.hidden, self.inputs),
                "hidden.bias": (self.hidden,),
                "output.weight": (2, self.hidden),
                "output.bias": (2,),
                "verifier.weight": (2, self.embedding),
                "verifier.bias": (2,),
            }
        )

    @property
    def input_layers(self) -> dict[str, slice]:
        return {"hidden": slice(self.inputs), "verifier": slice(self.inputs, None)}

    def initial_weights(self, random: np.random.Generator) -> Vector:
        """The screener's as torch would draw them. A linear head needs no symmetry broken."""
        weights = random.uniform(-1, 1, self.layout.size).astype(np.float32)
        scales = {"hidden": self.inputs**-0.5, "output": self.hidden**-0.5, "verifier": 0}
        for name, tensor in self.layout.split(weights).items():
            layer = name.partition(".")[0]
            tensor *= np.float32(scales[layer])
        return weights

    def logits(self, weights: Vector, features: Matrix) -> tuple[Matrix, Matrix]:
        """The screener's and the verifier's: a row for each example, with flames and smoke."""
        w1, b1, w2, b2, w3, b3 = self.layout.split(weights).values()
        screened = features[:, : self.inputs]
        embedded = features[:, self.inputs :]
        hidden = np.maximum(screened @ w1.T + b1, 0)
        return hidden @ w2.T + b2, embedded @ w3.T + b3

    def fire(self, weights: Vector, features: Matrix) -> Vector:
        """The detector's probability of flames, which is the verifier's."""
        _, verifier = self.logits(weights, features)
        return _sigmoid(verifier[:, 0])

    def smoke(self, weights: Vector, features: Matrix) -> Vector:
        _, verifier = self.logits(weights, features)
        return _sigmoid(verifier[:, 1])

    def probabilities(self, weights: Vector, features: Matrix) -> Matrix:
        """Of no fire, flames, and smoke alone, by both heads, so that harm to either shows."""
        screener, verifier = self.logits(weights, features)
        both = (screener + verifier) / 2
        fire, smoke = _sigmoid(both).T
        no_fire, no_smoke = _sigmoid(-both).T
        return np.stack([no_fire * no_smoke, fire, no_fire * smoke], axis=1)

    def gradient(
        self,
        weights: Vector,
        features: Matrix,
        labels: Integers,
        importance: Vector,
        dropout: Matrix,
        out: Vector,
    ) -> None:
        """Of the sum of the two heads' cross-entropies. The arguments are those of ``Head``'s."""
        w1, b1, w2, b2, w3, b3 = self.layout.split(weights).values()
        d_w1, d_b1, d_w2, d_b2, d_w3, d_b3 = self.layout.split(out).values()
        screened = features[:, : self.inputs]
        embedded = features[:, self.inputs :]

        truth, shares = _targets(labels, importance)

        # The screener.
        hidden = (w1 @ screened.T).T + b1
        gate = (hidden > 0) * dropout
        hidden *= gate
        error = (_sigmoid(hidden @ w2.T + b2) - truth) * shares
        d_hidden = (error @ w2) * gate
        np.matmul(error.T, hidden, out=d_w2)
        np.matmul(d_hidden.T, screened, out=d_w1)
        error.sum(axis=0, out=d_b2)
        d_hidden.sum(axis=0, out=d_b1)

        # The verifier.
        error = (_sigmoid(embedded @ w3.T + b3) - truth) * shares
        np.matmul(error.T, embedded, out=d_w3)
        error.sum(axis=0, out=d_b3)

    def verifier_gradient(
        self, weights: Vector, features: Matrix, labels: Integers, importance: Vector
    ) -> Vector:
        """The part of ``gradient`` for the verifier's weights, which is far quicker alone."""
        *_, w3, b3 = self.layout.split(weights).values()
        embedded = features[:, self.inputs :]
        truth, shares = _targets(labels, importance)
        error = (_sigmoid(embedded @ w3.T + b3) - truth) * shares
        gradient: Vector = (error.T @ embedded).ravel()
        return gradient


def _targets(labels: Integers, importance: Vector) -> tuple[NDArray[np.bool_], Matrix]:
    """Whether each example shows flames and smoke, and how much each of these answers counts."""
    truth = np.stack([labels == FIRE, labels == SMOKE], axis=1)
    known = np.stack([np.ones(len(labels), np.bool_), labels != FIRE], axis=1)
    return truth, known * (importance / importance.sum())[:, None]


def _sigmoid(logits: Matrix) -> Matrix:
    probabilities: Matrix = np.exp(-np.logaddexp(np.float32(0), -logits))
    return probabilities
