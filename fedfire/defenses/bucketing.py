"""Averages the updates in random buckets, so that a rule sees fewer and more alike ones.

Reference: Karimireddy, He and Jaggi, "Byzantine-Robust Learning on Heterogeneous Datasets via
Bucketing", 2022.
"""

import numpy as np
from pydantic import Field

from fedfire.core.arrays import Doubles
from fedfire.defenses.base import PreAggregator
from fedfire.defenses.round import Round


class Bucketing(PreAggregator):
    size: int = Field(2, ge=1)

    def mixing(self, round: Round) -> Doubles:
        buckets = round.random(f"bucketing-{round.stage}").permutation(len(round)) // self.size
        members = buckets == np.unique(buckets)[:, None]
        mixing: Doubles = members / members.sum(axis=1, keepdims=True)
        return mixing
