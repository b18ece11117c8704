"""The small, exact outcome of a defense, and the aggregate that follows from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from fedfire.arrays import Doubles, Vector
from fedfire.defenses.kernels import sort_columns, weighted_sum
from fedfire.defenses.round import Memory, Round


@dataclass(frozen=True)
class Decision:
    """The aggregate is ``weights @ order(mixing @ updates) + previous * last aggregate``.

    ``order`` sorts each coordinate if ``by_rank`` is set, and otherwise does nothing.
    ``suspects`` and ``evictions`` give a reason for each node. ``memory`` holds changed entries.
    """

    weights: Doubles
    by_rank: bool = False
    mixing: Doubles | None = None
    previous: float = 0
    suspects: Mapping[str, str] = field(default_factory=dict)
    evictions: Mapping[str, str] = field(default_factory=dict)
    memory: Memory = field(default_factory=dict)
    chosen: str | None = None

    def aggregate(self, round: Round) -> Vector:
        if not self.by_rank:
            total = weighted_sum(self.node_weights, round.updates)
        elif self.mixing is None:
            total = weighted_sum(self.weights, round.sorted_columns)
        else:
            mixed = np.stack([weighted_sum(row, round.updates) for row in self.mixing])
            total = weighted_sum(self.weights, sort_columns(mixed))
        if self.previous:
            total += np.float32(self.previous) * round.previous
        return total

    @property
    def node_weights(self) -> Doubles:
        """What each update counts for, in a decision that is not by rank."""
        return self.weights if self.mixing is None else exact_product(self.weights, self.mixing)


def mean_of(kept: NDArray[np.bool_]) -> Doubles:
    """Equal weights for the kept rows. With none kept, the model stays as it is."""
    return kept / max(1, int(kept.sum()))


def lowest(scores: Doubles, count: int) -> NDArray[np.bool_]:
    """Marks the ``count`` lowest along the last axis. Ties go to the earlier node."""
    ranks = scores.argsort(kind="stable").argsort(kind="stable")
    return ranks < count


def exact_product(vector: Doubles, matrix: Doubles) -> Doubles:
    """``vector @ matrix`` in a fixed order, which BLAS does not promise."""
    product: Doubles = (vector[:, None] * matrix).sum(axis=0)
    return product
