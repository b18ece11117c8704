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
    """A mean that trusts updates like the server's own. Its root data set is the reference set."""

    needs_server_update: ClassVar[bool] = True

    def decide(self, round: Round) -> Decision:
        if round.server_update is None:
            raise FedfireError("fltrust compares updates with the server's own; give it one.")
        server_update = cache(round.server_update)
        norms = round.norms
        server_norm = round.score("server-length", lambda: [np.linalg.norm(server_update())])
        products = round.score(
            "server-products",
            lambda: round.updates @ server_update(),
            lambda _: product_scale(server_norm, norms)[0],
        )

        inverse_norms = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
        trust = np.maximum(products * inverse_norms, 0)
        return Decision(trust / (trust.sum() or 1) * server_norm * inverse_norms)
