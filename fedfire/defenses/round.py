"""All that a defense may know of a round, and the measurements that rules share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from fedfire.core.arrays import Doubles, Matrix, Vector
from fedfire.core.determinism import stream
from fedfire.defenses.kernels import inner_products, sort_columns
from fedfire.defenses.reference import Reference

Memory: TypeAlias = Mapping[str, Matrix]  # One array for each node, of the rule's own choosing.
Scores: TypeAlias = dict[str, Doubles]
Scale: TypeAlias = Callable[[Doubles], Doubles]


@dataclass(frozen=True)
class Measurement:
    """A score of some nodes' updates, ready to be taken.

    ``scale`` gives the size that each value's rounding error follows.
    """

    name: str
    nodes: Sequence[str]
    measure: Callable[[], ArrayLike]
    scale: Scale

    def take(self) -> Doubles:
        return np.asarray(self.measure(), np.float64)


Audit: TypeAlias = Callable[[Measurement], Doubles]


def row_or_column_scale(values: Doubles) -> Doubles:
    """Sums that cancel lose digits. By medians, one huge update buys no slack for the others."""
    sizes = np.abs(np.atleast_2d(values))
    usual = np.maximum(np.median(sizes, axis=0), np.median(sizes, axis=1, keepdims=True))
    scale: Doubles = (sizes + usual).reshape(values.shape)
    return scale


def product_scale(rows: Doubles, columns: Doubles) -> Doubles:
    """Of the inner products of vectors with these lengths, so that no cosine can be made up."""
    return 0.1 * np.outer(rows, columns)


def gram_scale(gram: Doubles) -> Doubles:
    lengths = np.sqrt(gram.diagonal())
    return product_scale(lengths, lengths)


@dataclass(frozen=True)
class Round:
    """One round's updates, with all else that a defense may know.

    ``updates`` has one finite row for each of ``names``. ``previous`` is the last aggregate.

    ``scores`` fills as the defense measures. Given another party's scores, a round measures
    nothing and leads to that party's decision. An ``audit`` supplies each score instead, and may
    check it by measuring. ``server_update`` trains on the reference set as a node would.
    """

    number: int
    seed: int
    names: Sequence[str]
    updates: Matrix
    previous: Vector
    memory: Memory = field(default_factory=dict)
    reference: Reference | None = None
    scores: Scores = field(default_factory=dict)
    stage: int = 0
    audit: Audit | None = None
    server_update: Callable[[], Vector] | None = None

    def __len__(self) -> int:
        return len(self.names)

    def score(
        self, name: str, measure: Callable[[], ArrayLike], scale: Scale = row_or_column_scale
    ) -> Doubles:
        """Measures once. Whatever may differ between processors comes through here."""
        key = f"{self.stage}/{name}"
        if key not in self.scores:
            measurement = Measurement(key, self.names, measure, scale)
            self.scores[key] = self.audit(measurement) if self.audit else measurement.take()
        return self.scores[key]

    def random(self, purpose: str) -> np.random.Generator:
        return stream(self.seed, "defense", self.number, purpose)

    @property
    def gram(self) -> Doubles:
        return self.score("gram", lambda: inner_products(self.updates), gram_scale)

    @property
    def norms(self) -> Doubles:
        return np.sqrt(self.gram.diagonal())

    @cached_property
    def squared_distances(self) -> Doubles:
        return squared_distances(self.gram)

    @cached_property
    def sorted_columns(self) -> Matrix:
        return sort_columns(self.updates)


def squared_distances(gram: Doubles) -> Doubles:
    squares = gram.diagonal()
    distances: Doubles = np.maximum(squares[:, None] + squares - 2 * gram, 0)
    return distances


def clipping(lengths: Doubles, limit: float) -> Doubles:
    """The factors that shorten each length to at most the limit."""
    factors: Doubles = np.divide(limit, lengths, out=np.ones_like(lengths), where=lengths > limit)
    return factors
