"""How updates relate to each other, and to what each node has been sending."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedfire.core.arrays import Doubles, Matrix, Vector
from fedfire.defenses.round import Round, product_scale

TINY = 1e-30
_UNRELATED = 0.15  # Of the way from the usual cosine to one.
_TRENDS_PER_PASS = 64


@dataclass(frozen=True)
class Likeness:
    """The likeness of two or more updates to each other, and to their nodes' ``trends``.

    A trend is the running mean of a node's earlier updates.
    """

    round: Round
    trends: Sequence[Vector]

    @cached_property
    def agreement(self) -> Doubles:
        """Each update's median cosine with the others."""
        return np.median(_off_diagonal(self._cosines), axis=1)

    @cached_property
    def undone(self) -> Doubles:
        """How much more than usual the others' updates now go against each node's trend.

        Honest nodes undo whatever harms them on their own data, which no attacker has seen.
        """
        round = self.round
        lengths = round.score(
            "trend-lengths", lambda: [np.linalg.norm(trend) for trend in self.trends]
        )
        scale = product_scale(lengths, round.norms)
        products = round.score("trends", self._trend_products, lambda _: scale)
        cosines = products / (round.norms + TINY) / (np.median(lengths) or 1)
        followed = np.median(_off_diagonal(cosines), axis=1)
        undone: Doubles = min(0.0, float(np.median(followed))) - followed
        return undone

    @cached_property
    def spread(self) -> float:
        """The size of cosine that is ordinary: a quarter of all pairs are among any majority."""
        return float(np.quantile(np.abs(_off_diagonal(self._cosines)), 0.25))

    @cached_property
    def copies(self) -> Doubles:
        """How many updates each is the same as, itself included and near ones in part."""
        usual = max(0.0, float(np.quantile(_off_diagonal(self._cosines), 0.25)))
        unrelated = min(usual + _UNRELATED * (1 - usual), 1 - 1e-3)
        shares = (_off_diagonal(self._cosines) - unrelated) / (1 - unrelated)
        copies: Doubles = 1 + shares.clip(0, 1).sum(axis=1)
        return copies

    def _trend_products(self) -> Matrix:
        """Several trends at once, since each pass reads all the updates."""
        starts = range(0, len(self.trends), _TRENDS_PER_PASS)
        batches = (np.stack(self.trends[start : start + _TRENDS_PER_PASS]) for start in starts)
        return np.concatenate([batch @ self.round.updates.T for batch in batches])

    @cached_property
    def _cosines(self) -> Doubles:
        norms = self.round.norms
        cosines: Doubles = self.round.gram / (norms[:, None] * norms + TINY)
        return cosines


def _off_diagonal(square: Doubles) -> Doubles:
    return square[~np.eye(len(square), dtype=np.bool_)].reshape(len(square), -1)
