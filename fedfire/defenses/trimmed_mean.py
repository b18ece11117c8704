"""In each coordinate, the mean without the f lowest and f highest values; or the median.

Reference: Yin, Chen, Ramchandran and Bartlett, "Byzantine-Robust Distributed Learning", 2018.
"""

import numpy as np

from fedfire.defenses.base import AssumesAttackers, Rule
from fedfire.defenses.decision import Decision, mean_of
from fedfire.defenses.round import Round


class TrimmedMean(AssumesAttackers, Rule):
    def decide(self, round: Round) -> Decision:
        return _trimming(self.assumed(len(round)), len(round))


class Median(Rule):
    def decide(self, round: Round) -> Decision:
        return _trimming((len(round) - 1) // 2, len(round))


def _trimming(each_end: int, nodes: int) -> Decision:
    ranks = np.arange(nodes)
    return Decision(mean_of((each_end <= ranks) & (ranks < nodes - each_end)), by_rank=True)
