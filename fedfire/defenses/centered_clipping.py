"""The mean of the updates, each first drawn to within a radius of the previous aggregate.

Reference: Karimireddy, He and Jaggi, "Learning from History for Byzantine Robust
Optimization", 2021.
"""

import numpy as np
from pydantic import Field

from fedfire.defenses.base import Rule
from fedfire.defenses.decision import Decision
from fedfire.defenses.round import Round, clipping


class CenteredClipping(Rule):
    radius: float = Field(10, gt=0)

    def decide(self, round: Round) -> Decision:
        distances = round.score(
            "from-previous", lambda: [np.linalg.norm(row - round.previous) for row in round.updates]
        )
        factors = clipping(distances, self.radius)
        return Decision(factors / len(round), previous=float((1 - factors).mean()))
