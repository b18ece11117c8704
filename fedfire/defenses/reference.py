"""A few labelled examples on which a step can be tried, whatever the model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedfire.core.arrays import Doubles, Integers, Matrix, Vector

_MIN_PROBABILITY = 1e-30


@dataclass(frozen=True)
class Reference:
    """Labelled examples on which to try a step.

    ``predict`` gives each example's class probabilities once the step has been taken.
    """

    labels: Integers
    predict: Callable[[Vector], Matrix]

    def trial(self, step: Vector) -> "ReferenceScores":
        with np.errstate(all="ignore"):
            probabilities = np.nan_to_num(self.predict(step).astype(np.float64)).clip(0, 1)
        return ReferenceScores(probabilities, self.labels, self._importance)

    def part(self, share: float) -> "Reference":
        """Evenly spaced examples."""
        size = len(self.labels)
        rows = np.linspace(0, size, round(share * size), endpoint=False).astype(np.int64)
        return Reference(self.labels[rows], lambda step: self.predict(step)[rows])

    def without_leaning(self) -> "Reference":
        """Each class's logit loses its mean, which is mostly how often training saw the class.

        Reference: Menon et al., "Long-tail learning via logit adjustment", 2021.
        """

        def predict(step: Vector) -> Matrix:
            logits = self.trial(step).logits
            return _softmax(logits - self._importance @ logits).astype(np.float32)

        return Reference(self.labels, predict)

    @property
    def constant_brier(self) -> float:
        """The Brier score of always giving the same answer."""
        return 1 - 1 / max(2, np.unique(self.labels).size)

    @cached_property
    def _importance(self) -> Doubles:
        counts = np.bincount(self.labels)
        importance: Doubles = 1 / counts[self.labels] / np.count_nonzero(counts)
        return importance


@dataclass(frozen=True)
class ReferenceScores:
    """A model's answers on the examples, and its figures of merit, in which classes count alike."""

    probabilities: Doubles
    labels: Integers
    importance: Doubles

    @property
    def risk(self) -> float:
        """The cross-entropy."""
        losses = -np.log(self._true_class_probabilities.clip(_MIN_PROBABILITY))
        return float(self.importance @ losses)

    @property
    def accuracy(self) -> float:
        return float(self.importance @ (self.probabilities.argmax(axis=1) == self.labels))

    @property
    def brier(self) -> float:
        """From 0 to 1. Of two classes, even odds score 0.25 and always the same answer 0.5."""
        squares = np.square(self.probabilities).sum(axis=1) - 2 * self._true_class_probabilities + 1
        return float(self.importance @ squares) / 2

    @property
    def miss_rate(self) -> float:
        """The probability that it gives the first class, no fire, on examples of the others."""
        others = self.importance * (self.labels > 0)
        return float(others @ self.probabilities[:, 0] / (others.sum() or 1))

    @property
    def margin(self) -> float:
        """The covariance of logits and labels, which a leaning to one class does not change."""
        return self._covariance(self.logits, self._one_hot_labels)

    @property
    def separation(self) -> float:
        """Their correlation, which confidence does not change either."""
        logit_variance = self._covariance(self.logits, self.logits)
        label_variance = self._covariance(self._one_hot_labels, self._one_hot_labels)
        return self.margin / (math.sqrt(logit_variance * label_variance) + _MIN_PROBABILITY)

    @cached_property
    def logits(self) -> Doubles:
        logs = np.log(self.probabilities.clip(_MIN_PROBABILITY))
        centred: Doubles = logs - logs.mean(axis=1, keepdims=True)
        return centred

    def extrapolated(self, start: "ReferenceScores", times: float) -> "ReferenceScores":
        """As if the logits had moved so many times as far from ``start``."""
        logits = start.logits + times * (self.logits - start.logits)
        return replace(self, probabilities=_softmax(logits))

    @property
    def _true_class_probabilities(self) -> Doubles:
        return self.probabilities[np.arange(len(self.labels)), self.labels]

    @property
    def _one_hot_labels(self) -> Doubles:
        return np.eye(self.probabilities.shape[1])[self.labels]

    def _covariance(self, one: Doubles, other: Doubles) -> float:
        products = (one - self.importance @ one) * (other - self.importance @ other)
        return float(self.importance @ products.sum(axis=1))


def _softmax(logits: Doubles) -> Doubles:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    shares: Doubles = powers / powers.sum(axis=1, keepdims=True)
    return shares
