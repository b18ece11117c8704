"""The mean, and its robust relatives."""

import numpy as np
from pydantic import Field

from fedfire.defenses.base import AssumesAttackers, Rule
from fedfire.defenses.decision import Decision, mean_of
from fedfire.defenses.round import Round, clipping

# In each coordinate, the mean without the f lowest and f highest values; or the median.
#
# Reference: Yin, Chen, Ramchandran and Bartlett, "Byzantine-Robust Distributed Learning", 2018.


class TrimmedMean(AssumesAttackers, Rule):
    def decide(self, round: Round) -> Decision:
        return _trimming(self.assumed(len(round)), len(round))


class Median(Rule):
    def decide(self, round: Round) -> Decision:
        return _trimming((len(round) - 1) // 2, len(round))


def _trimming(each_end: int, nodes: int) -> Decision:
    ranks = np.arange(nodes)
    return Decision(mean_of((each_end <= ranks) & (ranks < nodes - each_end)), by_rank=True)


# The plain mean. A node's claimed number of examples earns it no weight.
#
# Reference: McMahan et al., "Communication-Efficient Learning of Deep Networks from
# Decentralized Data", 2017.


class FedAvg(Rule):
    def decide(self, round: Round) -> Decision:
        return Decision(np.full(len(round), 1 / len(round)))


# The mean of the updates, each first drawn to within a radius of the previous aggregate.
#
# Reference: Karimireddy, He and Jaggi, "Learning from History for Byzantine Robust
# Optimization", 2021.


class CenteredClipping(Rule):
    radius: float = Field(10, gt=0)

    def decide(self, round: Round) -> Decision:
        distances = round.score(
            "from-previous", lambda: [np.linalg.norm(row - round.previous) for row in round.updates]
        )
        factors = clipping(distances, self.radius)
        return Decision(factors / len(round), previous=float((1 - factors).mean()))
