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
    """The search that both kinds share, over a ``grid`` of points on a disc.

    ``data`` is the share of the attackers' examples on which the weights are tried.
    """

    radius: float = Field(0.3, gt=0)
    zeta: float = Field(1e-3, gt=0)
    grid: int = Field(5, ge=3, le=51)
    data: float = Field(1, ge=0, le=1)

    def _set_trap(self, expected: Vector, view: LocalView) -> Vector:
        """The update that draws a mean from the ``expected`` step to the trap."""
        trap = self._worst_step_near(expected, view)
        honest = view.nodes - view.attackers
        forged = (self.zeta * view.nodes * trap - honest * expected) / view.attackers
        return forged.astype(np.float32, copy=False)

    def _worst_step_near(self, expected: Vector, view: LocalView) -> Vector:
        back = -unit(expected)
        aside = unit(view.random.standard_normal(expected.size, np.float32))
        examples = view.data.part(self.data)
        if not examples.labels.size:
            return expected - self.radius * aside

        def merit(step: Vector) -> tuple[float, float]:
            trial = examples.trial(step)
            return trial.accuracy, -trial.risk  # Nearby weights often tie on accuracy.

        ticks = np.linspace(-1, 1, self.grid).tolist()
        disc = [(x, y) for x, y in product(ticks, ticks) if x * x + y * y <= 1]
        steps = (expected - self.radius * (x * back + y * aside) for x, y in disc)
        worst: Vector = min(steps, key=merit)
        return worst


class TrapSetter(_Trap, OmniscientAttack):
    """TrapSetter with knowledge of the honest mean."""

    def forge(self, insight: Insight) -> Vector:
        return self._set_trap(insight.mean, insight)


class LocalTrapSetter(_Trap):
    """TrapSetter that takes its own update for the honest mean."""

    def tamper(self, update: Vector, view: LocalView) -> Vector:
        return self._set_trap(update, view)
