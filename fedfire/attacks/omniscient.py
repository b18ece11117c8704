"""Attacks that know the honest updates."""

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

# A little is enough: the honest mean, moved by z standard deviations in every coordinate.
#
# Reference: Baruch, Baruch and Goldberg, "A Little Is Enough", 2019.

_USUAL_Z = 1.5


class Alie(OmniscientAttack):
    z: float | None = None

    def forge(self, insight: Insight) -> Vector:
        z = _largest_unnoticed(insight.nodes, insight.attackers) if self.z is None else self.z
        return insight.mean - z * insight.deviation


class SearchedAlie(OmniscientAttack):
    def forge(self, insight: Insight) -> Vector:
        return strongest(lambda z: insight.mean - z * insight.deviation, insight)


def _largest_unnoticed(nodes: int, attackers: int) -> float:
    """The paper's quantile. For one attacker in five it is 0, which would be no attack."""
    supporters = nodes // 2 + 1 - attackers
    share = (nodes - attackers - supporters) / (nodes - attackers)
    return NormalDist().inv_cdf(share) if 0.5 < share < 1 else _USUAL_Z


# Inner-product manipulation: minus epsilon times the honest mean.
#
# Reference: Xie, Koyejo and Gupta, "Fall of Empires", 2019.


class Ipm(OmniscientAttack):
    epsilon: float = Field(100, gt=0)

    def forge(self, insight: Insight) -> Vector:
        return -self.epsilon * insight.mean


class SearchedIpm(OmniscientAttack):
    def forge(self, insight: Insight) -> Vector:
        return strongest(lambda epsilon: -epsilon * insight.mean, insight)


# As far from the honest mean as it can be while no honest update is further than any other is.
#
# Reference: Shejwalkar and Houmansadr, "Manipulating the Byzantine", 2021.


class MinMax(OmniscientAttack):
    against: Literal["deviation", "mean", "sign"] = "deviation"

    def forge(self, insight: Insight) -> Vector:
        choices = {
            "deviation": insight.deviation,
            "mean": insight.mean,
            "sign": np.sign(insight.mean),
        }
        direction = -unit(choices[self.against])
        offsets = insight.mean - insight.honest
        gram = inner_products(offsets)
        # For each honest update, |offset + gamma direction|^2 = diameter^2 is a quadratic in gamma.
        along = offsets @ direction
        slack = np.maximum(squared_distances(gram).max() - gram.diagonal(), 0)
        return insight.mean + float((np.sqrt(along**2 + slack) - along).min()) * direction


# Relocated orthogonal perturbation: a sideways step from the previous aggregate.
#
# Reference: Ozfatura, Ozfatura, Kupcu and Gunduz, "Byzantines Can Also Learn from History", 2023.


class Rop(OmniscientAttack):
    """``history`` is the paper's lambda, and ``angle`` is in degrees from the reference vector."""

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


# Copies the honest update that lies furthest from the mean, to give it undue weight.
#
# Reference: Karimireddy, He and Jaggi, "Byzantine-Robust Learning on Heterogeneous Datasets via
# Bucketing", 2022.


class Mimic(OmniscientAttack):
    def forge(self, insight: Insight) -> Vector:
        distances = np.linalg.norm(insight.honest - insight.mean, axis=1)
        copy: Vector = insight.honest[distances.argmax()].copy()
        return copy


# A line search for the strength at which an attack gets furthest past the defense.

_COARSE = (0.25, 1, 4, 16, 64)
_FINER = (2, 2**0.5)


def strongest(forge: Callable[[float], Vector], insight: Insight) -> Vector:
    """The forgery that moves the aggregate furthest from the honest mean."""
    shifts: dict[float, float] = {}

    def shift(strength: float) -> float:
        if strength not in shifts:
            aggregate = insight.rehearse(forge(strength)).aggregate
            shifts[strength] = float(np.linalg.norm(aggregate - insight.mean))
        return shifts[strength]

    best: float = max(_COARSE, key=shift)
    for ratio in _FINER:
        best = max((best / ratio, best, best * ratio), key=shift)
    return forge(best)
