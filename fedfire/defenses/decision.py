"""The small, exact outcome of a defense, and the aggregate that follows from it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedfire.core.arrays import Doubles, Matrix, Vector
from fedfire.core.errors import FedfireError
from fedfire.defenses.kernels import sort_columns, weighted_sum
from fedfire.defenses.round import Memory, Round


@dataclass(frozen=True)
class Decision:
    """What a defense makes of a round: how to aggregate it, and whom to suspect or evict.

    The aggregate is ``weights @ order(mixing @ updates) + previous * last aggregate``.
    ``order`` sorts each coordinate if ``by_rank`` is set, and otherwise does nothing. A rule that
    no weights express gives ``combine`` instead: a function from the updates to the aggregate.
    ``suspects`` and ``evictions`` give a reason for each node. ``memory`` holds changed entries.
    """

    weights: Doubles = field(default_factory=lambda: np.zeros(0))
    by_rank: bool = False
    mixing: Doubles | None = None
    previous: float = 0
    suspects: Mapping[str, str] = field(default_factory=dict)
    evictions: Mapping[str, str] = field(default_factory=dict)
    memory: Memory = field(default_factory=dict)
    chosen: str | None = None
    combine: Callable[[Matrix], ArrayLike] | None = None

    def aggregate(self, round: Round) -> Vector:
        total = self._combined(round) if self.combine else self._weighted(round)
        if self.previous:
            total += np.float32(self.previous) * round.previous
        return total

    @property
    def weighs_nodes(self) -> bool:
        return not (self.by_rank or self.combine)

    @property
    def node_weights(self) -> Doubles:
        """What each update counts for, in a decision that ``weighs_nodes``."""
        return self.weights if self.mixing is None else exact_product(self.weights, self.mixing)

    def _combined(self, round: Round) -> Vector:
        assert self.combine
        total = np.array(self.combine(self._mixed(round)), np.float32)
        if total.shape != round.updates.shape[1:]:
            raise FedfireError(
                f"The rule's aggregate has the shape {total.shape}; it must have one "
                f"update's, {round.updates.shape[1:]}."
            )
        return total

    def _weighted(self, round: Round) -> Vector:
        rows = len(round.updates) if self.mixing is None else len(self.mixing)
        if len(self.weights) != rows:
            raise FedfireError("The rule's decision must have one weight for each update.")
        if not self.by_rank:
            return weighted_sum(self.node_weights, round.updates)
        if self.mixing is None:
            return weighted_sum(self.weights, round.sorted_columns)
        return weighted_sum(self.weights, sort_columns(self._mixed(round)))

    def _mixed(self, round: Round) -> Matrix:
        if self.mixing is None:
            return round.updates
        return np.stack([weighted_sum(row, round.updates) for row in self.mixing])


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
