"""The mean of the updates, and its simple robust relatives."""

import numpy as np
from pydantic import Field

from fedfire.defenses.base import AssumesAttackers, Rule
from fedfire.defenses.decision import Decision, mean_of
from fedfire.defenses.round import Round, clipping


class FedAvg(Rule):
    """The plain mean. A node's claimed number of examples earns it no weight.

    Reference: McMahan et al., "Communication-Efficient Learning of Deep Networks from
    Decentralized Data", 2017.
    """

    def decide(self, round: Round) -> Decision:
        return Decision(np.full(len(round), 1 / len(round)))


class TrimmedMean(AssumesAttackers, Rule):
    """In each coordinate, the mean without the f lowest and the f highest values.

    Reference: Yin, Chen, Ramchandran and Bartlett, "Byzantine-Robust Distributed Learning", 2018.
    """

    def decide(self, round: Round) -> Decision:
        return _trimming(self.assumed(len(round)), len(round))


class Median(Rule):
    """The median of each coordinate, from the same paper as ``TrimmedMean``."""

    def decide(self, round: Round) -> Decision:
        return _trimming((len(round) - 1) // 2, len(round))


class CenteredClipping(Rule):
    """The mean of the updates, each first drawn to within a radius of the previous aggregate.

    Reference: Karimireddy, He and Jaggi, "Learning from History for Byzantine Robust
    Optimization", 2021.
    """

    radius: float = Field(10, gt=0)

    def decide(self, round: Round) -> Decision:
        distances = round.score(
            "from-previous",
            lambda: [np.linalg.norm(update - round.previous) for update in round.updates],
        )
        factors = clipping(distances, self.radius)
        return Decision(factors / len(round), previous=float((1 - factors).mean()))


def _trimming(each_end: int, nodes: int) -> Decision:
    ranks = np.arange(nodes)
    kept = (each_end <= ranks) & (ranks < nodes - each_end)
    return Decision(mean_of(kept), by_rank=True)
