"""As far from the honest mean as it can be while no honest update is further than any other is.

Reference: Shejwalkar and Houmansadr, "Manipulating the Byzantine", 2021.
"""

from typing import Literal

import numpy as np

from fedfire.attacks.base import Insight, OmniscientAttack, unit
from fedfire.core.arrays import Vector
from fedfire.defenses.kernels import inner_products
from fedfire.defenses.round import squared_distances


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
