"""All that a defense may know of a round, and the measurements that rules share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from fedfire.arrays import Doubles, Matrix, Vector
from fedfire.defenses.kernels import inner_products, sort_columns
from fedfire.defenses.reference import Reference
from fedfire.determinism import stream

Memory: TypeAlias = Mapping[str, Matrix]  # One array for each node, of the rule's own choosing.
Scores: TypeAlias = dict[str, Doubles]
Audit: TypeAlias = Callable[[str, Callable[[], ArrayLike]], Doubles]


@dataclass(frozen=True)
class Round:
    """``updates`` has one finite row for each of ``names``. ``previous`` is the last aggregate.

    ``scores`` fills as the defense measures. Given another party's scores, a round measures
    nothing and leads to that party's decision. An ``audit`` supplies each score instead, and may
    check it by measuring.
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

    def __len__(self) -> int:
        return len(self.names)

    def score(self, name: str, measure: Callable[[], ArrayLike]) -> Doubles:
        if (key := f"{self.stage}/{name}") not in self.scores:
            self.scores[key] = (
                self.audit(key, measure) if self.audit else np.asarray(measure(), np.float64)
            )
        return self.scores[key]

    def random(self, purpose: str) -> np.random.Generator:
        return stream(self.seed, "defense", self.number, purpose)

    @property
    def gram(self) -> Doubles:
        return self.score("gram", lambda: inner_products(self.updates))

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
