"""What each update does to the model's answers on the reference set."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fedfire.arrays import Doubles
from fedfire.defenses.reference import Reference
from fedfire.defenses.round import Round


@dataclass(frozen=True)
class Harm:
    """One figure for each update, tried alone and at its clipped length.

    ``brier`` and ``risk`` are the losses after it, and ``sent_risk`` that after it unclipped.
    ``sway`` is how far it moves the logits. ``reversal`` is how much better its opposite would do,
    in error and in telling the classes apart alike. The ``current`` figures are for the model as it stands.
    """

    current_brier: float
    current_risk: float
    constant_brier: float
    brier: Doubles
    risk: Doubles
    sent_risk: Doubles
    separation: Doubles
    sway: Doubles
    reversal: Doubles

    @classmethod
    def measure(cls, round: Round, reference: Reference, clipped: Doubles) -> Self:
        def figures() -> list[list[float]]:
            current = reference.trial(np.zeros_like(round.previous))
            rows = [[current.brier, current.risk, current.risk, current.separation, 0, 0]]
            for update, factor in zip(round.updates, clipped.astype(np.float32), strict=True):
                step = factor * update
                forward, backward = reference.trial(step), reference.trial(-step)
                sent = forward if factor == 1 else reference.trial(update)
                sway = float(np.sqrt(np.square(forward.logits - current.logits).mean()))
                reversal = min(
                    backward.separation - forward.separation, forward.brier - backward.brier
                )
                rows.append(
                    [forward.brier, forward.risk, sent.risk, forward.separation, sway, reversal]
                )
            return rows

        scores = round.score("harm", figures)
        current_brier, current_risk = scores[0, :2]
        return cls(current_brier, current_risk, reference.constant_brier, *scores[1:].T)
