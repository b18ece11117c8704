"""What each update does to the model's answers on the reference set."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fedfire.arrays import Doubles, Vector
from fedfire.defenses.reference import Reference, ReferenceScores
from fedfire.defenses.round import Round

STRETCH = 3


@dataclass(frozen=True)
class Harm:
    """One figure for each update, tried alone and at its clipped length.

    ``brier`` and ``risk`` are the losses after it, and ``sent_risk`` that after it unclipped.
    ``margin`` is how far apart it leaves the classes, and ``stretched`` their separation after it
    is taken several times over. ``sway`` is how far it moves the logits. ``reversal`` is how much
    better its opposite would do, in error and in separation alike. The ``current`` figures are for
    the model as it stands.
    """

    constant_brier: float
    current_brier: float
    current_risk: float
    current_separation: float
    brier: Doubles
    risk: Doubles
    sent_risk: Doubles
    margin: Doubles
    stretched: Doubles
    sway: Doubles
    reversal: Doubles

    @classmethod
    def measure(cls, round: Round, reference: Reference, clipped: Doubles) -> Self:
        def figures() -> list[list[float]]:
            current = reference.trial(np.zeros_like(round.previous))
            pairs = zip(round.updates, clipped.tolist(), strict=True)
            return [
                [current.brier, current.risk, current.separation, 0, 0, 0, 0],
                *(_figures(reference, current, update, factor) for update, factor in pairs),
            ]

        scores = round.score("harm", figures, _scale)
        return cls(reference.constant_brier, *scores[0, :3], *scores[1:].T)


def _scale(figures: Doubles) -> Doubles:
    """By column, as each is another kind of figure. All come from logits, which round alike."""
    sizes = np.abs(figures)
    scale: Doubles = sizes + np.median(sizes, axis=0) + 0.01
    return scale


def _figures(
    reference: Reference, current: ReferenceScores, update: Vector, factor: float
) -> list[float]:
    step = np.float32(factor) * update
    forward, backward = reference.trial(step), reference.trial(-step)
    return [
        forward.brier,
        forward.risk,
        (forward if factor == 1 else reference.trial(update)).risk,
        forward.margin,
        reference.trial(STRETCH * step).separation,
        float(np.sqrt(np.square(forward.logits - current.logits).mean())),
        min(backward.separation - forward.separation, forward.brier - backward.brier),
    ]
