"""The literature's attacks that forge an update from the honest nodes' updates."""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from fedfire.attacks.base import Insight, OmniscientAttack, unit
from fedfire.core.arrays import Vector
from fedfire.defenses.kernels import inner_products
from fedfire.defenses.round import squared_distances

_USUAL_Z = 1.5
_COARSE_STRENGTHS = (0.25, 1, 4, 16, 64)
_FINER_RATIOS = (2, 2**0.5)


class Alie(OmniscientAttack):
    """A little is enough: the honest mean, moved by ``z`` standard deviations in each coordinate.

    Reference: Baruch, Baruch and Goldberg, "A Little Is Enough", 2019.
    """

    z: float | None = None

    def forge(self, insight: Insight) -> Vector:
        z = _largest_unnoticed_z(insight.nodes, insight.attackers) if self.z is None else self.z
        return insight.mean - z * insight.deviation


class SearchedAlie(OmniscientAttack):
    """ALIE at the strength that gets furthest past the defense in each round."""

    def forge(self, insight: Insight) -> Vector:
        return _strongest(lambda z: insight.mean - z * insight.deviation, insight)


class Ipm(OmniscientAttack):
    """Inner-product manipulation: minus ``epsilon`` times the honest mean.

    Reference: Xie, Koyejo and Gupta, "Fall of Empires", 2019.
    """

    epsilon: float = Field(100, gt=0)

    def forge(self, insight: Insight) -> Vector:
        return -self.epsilon * insight.mean


class SearchedIpm(OmniscientAttack):
    """IPM at the strength that gets furthest past the defense in each round."""

    def forge(self, insight: Insight) -> Vector:
        return _strongest(lambda epsilon: -epsilon * insight.mean, insight)


class MinMax(OmniscientAttack):
    """The furthest update that is no further from any honest one than two of those are apart.

    Reference: Shejwalkar and Houmansadr, "Manipulating the Byzantine", 2021.
    """

    against: Literal["deviation", "mean", "sign"] = "deviation"

    def forge(self, insight: Insight) -> Vector:
        directions = {
            "deviation": insight.deviation,
            "mean": insight.mean,
            "sign": np.sign(insight.mean),
        }
        direction = -unit(directions[self.against])
        offsets = insight.mean - insight.honest
        gram = inner_products(offsets)

        # For each honest update, |offset + gamma direction|^2 = diameter^2 is a quadratic in gamma.
        along = offsets @ direction
        slack = np.maximum(squared_distances(gram).max() - gram.diagonal(), 0)
        gamma = float((np.sqrt(along**2 + slack) - along).min())
        return insight.mean + gamma * direction


class Rop(OmniscientAttack):
    """Relocated orthogonal perturbation: a sideways step from the previous aggregate.

    ``history`` is the paper's lambda, and ``angle`` is in degrees from the reference vector.

    Reference: Ozfatura, Ozfatura, Kupcu and Gunduz, "Byzantines Can Also Learn from History", 2023.
    """

    needs_momentum: ClassVar[bool] = True

    z: float = Field(1, gt=0)
    history: float = Field(0.9, ge=0, le=1)
    angle: float = 90

    def forge(self, insight: Insight) -> Vector:
        ahead = unit(self.history * insight.previous + (1 - self.history) * insight.mean)
        sideways = unit(np.ones_like(ahead) - ahead.sum() * ahead)
        turn = math.radians(self.angle)
        direction = math.sin(turn) * sideways + math.cos(turn) * ahead
        return (insight.previous + self.z * direction).astype(np.float32)


class Mimic(OmniscientAttack):
    """A copy of the honest update that lies furthest from the mean, to give it undue weight.

    Reference: Karimireddy, He and Jaggi, "Byzantine-Robust Learning on Heterogeneous Datasets via
    Bucketing", 2022.
    """

    def forge(self, insight: Insight) -> Vector:
        distances = np.linalg.norm(insight.honest - insight.mean, axis=1)
        copy: Vector = insight.honest[distances.argmax()].copy()
        return copy


def _largest_unnoticed_z(nodes: int, attackers: int) -> float:
    """The paper's quantile. For one attacker in five it is 0, which would be no attack."""
    supporters = nodes // 2 + 1 - attackers
    share = (nodes - attackers - supporters) / (nodes - attackers)
    if 0.5 < share < 1:
        return NormalDist().inv_cdf(share)
    return _USUAL_Z


def _strongest(forge: Callable[[float], Vector], insight: Insight) -> Vector:
    """A line search for the forgery that moves the aggregate furthest from the honest mean."""
    shifts: dict[float, float] = {}

    def shift(strength: float) -> float:
        if strength not in shifts:
            aggregate = insight.rehearse(forge(strength)).aggregate
            shifts[strength] = float(np.linalg.norm(aggregate - insight.mean))
        return shifts[strength]

    best: float = max(_COARSE_STRENGTHS, key=shift)
    for ratio in _FINER_RATIOS:
        best = max((best / ratio, best, best * ratio), key=shift)
    return forge(best)
