"""Weighs each update by its cosine with the server's own, if positive, and gives it that length.

Reference: Cao, Fang, Liu and Gong, "FLTrust: Byzantine-robust Federated Learning via Trust
Bootstrapping", 2021.
"""

from functools import cache
from typing import ClassVar

import numpy as np

from fedfire.core.errors import FedfireError
from fedfire.defenses.base import Rule
from fedfire.defenses.decision import Decision
from fedfire.defenses.round import Round, product_scale


class FLTrust(Rule):
    """The paper's root data set is the reference set."""

    needs_server_update: ClassVar[bool] = True

    def decide(self, round: Round) -> Decision:
        if round.server_update is None:
            raise FedfireError("fltrust compares updates with the server's own; give it one.")
        own, norms = cache(round.server_update), round.norms
        length = round.score("server-length", lambda: [np.linalg.norm(own())])
        products = round.score(
            "server-products",
            lambda: round.updates @ own(),
            lambda _: product_scale(length, norms)[0],
        )
        inverse = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
        trust = np.maximum(products * inverse, 0)
        weights = trust / (trust.sum() or 1) * length * inverse
        return Decision(weights)
