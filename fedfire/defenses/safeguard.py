"""SafeguardSGD: evicts a node whose running sum of updates drifts away from the others'.

References: Allen-Zhu, Ebrahimian, Li and Alistarh, "Byzantine-Resilient Non-Convex Stochastic
Gradient Descent", 2021; "Byzantine-Robust Federated Fire Detection with a Rotating
Coordinator", section 4.
"""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import numpy as np
from pydantic import Field

from fedfire.core.arrays import Doubles, Matrix, Vector
from fedfire.defenses.base import Rule
from fedfire.defenses.decision import Decision, mean_of
from fedfire.defenses.geometric_median import geometric_median
from fedfire.defenses.kernels import inner_products, weighted_sum
from fedfire.defenses.round import Memory, Round, gram_scale


class Safeguard(Rule):
    """The mean of the nodes whose sums of updates stay near the sums' geometric median.

    It evicts beyond ``2 * threshold * max(radius, floor)``, where the radius is the least that
    holds a majority of the sums.

    A node's memory is its two sums of updates over the number of nodes. They are kept relative to
    each round's median: that leaves the distances as they are, and lets an absent node stand still
    instead of falling behind.
    """

    remembers: ClassVar[bool] = True

    short_window: int = Field(10, ge=1)
    long_window: int = Field(30, ge=1)
    threshold: float = Field(0.75, gt=0.5)
    floor: float = Field(0.5, gt=0)

    def decide(self, round: Round) -> Decision:
        centre = _centre(round)
        memory = {name: self._carried(round, name) for name in {*round.names, *round.memory}}
        for name, update in zip(round.names, round.updates, strict=True):
            memory[name] += (update - centre) / np.float32(len(round))

        evictions: dict[str, str] = {}
        for index, window in enumerate(self._windows):
            gram = round.score(
                f"sums-{index}", partial(_gram_of_sums, memory, round.names, index), gram_scale
            )
            _, distances = geometric_median(gram)
            radius = np.sort(distances)[len(round) // 2]
            limit = 2 * self.threshold * max(radius, self.floor)
            for row in np.flatnonzero(distances > limit).tolist():
                evictions[round.names[row]] = (
                    f"the sum of its updates in a window of {window} rounds lies "
                    f"{distances[row]:.3g} from the others', and the limit is {limit:.3g}"
                )

        kept = ~np.isin(round.names, list(evictions))
        return Decision(mean_of(kept), evictions=evictions, memory=memory)

    @property
    def _windows(self) -> tuple[int, int]:
        return self.short_window, self.long_window

    def _carried(self, round: Round, name: str) -> Matrix:
        """The node's sums, without any whose window has just ended."""
        sums = np.zeros((2, round.updates.shape[1]), np.float32)
        for index, window in enumerate(self._windows):
            has_just_ended = (round.number - 1) % window == 0
            if name in round.memory and not has_just_ended:
                sums[index] = round.memory[name][index]
        return sums


def _centre(round: Round) -> Vector:
    """The median: an attacker can move the mean, and with it all but a node that is absent."""
    middle = np.zeros(len(round))
    np.add.at(middle, [(len(round) - 1) // 2, len(round) // 2], 0.5)
    return weighted_sum(middle, round.sorted_columns)


def _gram_of_sums(memory: Memory, names: Sequence[str], window: int) -> Doubles:
    return inner_products(np.stack([memory[name][window] for name in names]))
