"""SafeguardSGD: evicts a node whose running sum of updates drifts away from the others'.

References: Allen-Zhu, Ebrahimian, Li and Alistarh, "Byzantine-Resilient Non-Convex Stochastic
Gradient Descent", 2021; "Byzantine-Robust Federated Fire Detection with a Rotating
Coordinator", section 4.
"""

from typing import ClassVar

from pydantic import Field

from fedfire.defenses.base import Rule
from fedfire.defenses.decision import Decision
from fedfire.defenses.round import Round


class Safeguard(Rule):
    remembers: ClassVar[bool] = True

    short_window: int = Field(10, ge=1)
    long_window: int = Field(30, ge=1)
    threshold: float = Field(0.75, gt=0)
    floor: float = Field(0.5, gt=0)

    def decide(self, round: Round) -> Decision:
        raise NotImplementedError
