"""TrapSetter: steers towards the worst weights within a radius of the expected next ones.

Reference: "Advancing Hybrid Defense for Byzantine Attacks in Federated Learning", section 5 and
algorithms 1 and 2.
"""

from itertools import product

import numpy as np
from pydantic import Field

from fedfire.attacks.base import Attack, Insight, LocalView, OmniscientAttack, unit
from fedfire.core.arrays import Vector


class _Trap(Attack):
    """``data`` is the share of the attackers' examples on which the weights are tried."""

    radius: float = Field(0.3, gt=0)
    zeta: float = Field(1e-3, gt=0)
    grid: int = Field(5, ge=3, le=51)
    data: float = Field(1, ge=0, le=1)

    def _set_trap(self, expected: Vector, view: LocalView) -> Vector:
        back = -unit(expected)
        aside = unit(view.random.standard_normal(expected.size, np.float32))
        data = view.data.part(self.data)

        def merit(step: Vector) -> tuple[float, float]:
            trial = data.trial(step)
            return trial.accuracy, -trial.risk  # Nearby weights often tie on accuracy.

        ticks = np.linspace(-1, 1, self.grid).tolist()
        within = ((a, b) for a, b in product(ticks, ticks) if a * a + b * b <= 1)
        steps = (expected - self.radius * (a * back + b * aside) for a, b in within)
        blind: Vector = expected - self.radius * aside
        trap = min(steps, key=merit) if data.labels.size else blind
        honest = view.nodes - view.attackers
        forged = (self.zeta * view.nodes * trap - honest * expected) / view.attackers
        return forged.astype(np.float32, copy=False)


class TrapSetter(_Trap, OmniscientAttack):
    def forge(self, insight: Insight) -> Vector:
        return self._set_trap(insight.mean, insight)


class LocalTrapSetter(_Trap):
    """Takes its own update for the honest mean."""

    def tamper(self, update: Vector, view: LocalView) -> Vector:
        return self._set_trap(update, view)
