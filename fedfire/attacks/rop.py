"""Relocated orthogonal perturbation: a sideways step from the previous aggregate.

Reference: Ozfatura, Ozfatura, Kupcu and Gunduz, "Byzantines Can Also Learn from History", 2023.
"""

import math
from typing import ClassVar

import numpy as np
from pydantic import Field

from fedfire.attacks.base import Insight, OmniscientAttack, unit
from fedfire.core.arrays import Vector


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
