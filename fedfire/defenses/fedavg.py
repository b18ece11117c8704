"""The plain mean. A node's claimed number of examples earns it no weight.

Reference: McMahan et al., "Communication-Efficient Learning of Deep Networks from
Decentralized Data", 2017.
"""

import numpy as np

from fedfire.defenses.base import Rule
from fedfire.defenses.decision import Decision
from fedfire.defenses.round import Round


class FedAvg(Rule):
    def decide(self, round: Round) -> Decision:
        return Decision(np.full(len(round), 1 / len(round)))
