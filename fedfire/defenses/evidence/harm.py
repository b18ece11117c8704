"""What each update does to the answers on the reference set, and when that is an offence."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fedfire.core.arrays import Doubles, Vector
from fedfire.defenses.evidence.likeness import TINY
from fedfire.defenses.reference import Reference, ReferenceScores
from fedfire.defenses.round import Round

_STRETCH = 3
_BRIER_MARGIN = 0.15

# An oversized update that raises the loss. The first two are times the usual.
_OVERSIZE = 3.0
_RISK_RATIO = 2.0
_MIN_RISK = 0.7  # Even odds on two classes score 0.69.

# An error near that of a constant answer, as a share of it.
_NEAR_CONSTANT = 0.88
_NEAR_CONSTANT_AGAIN = 0.72  # While a strike stands.

# An update that erases the separation of the classes. The last two are shares of the usual.
_CLEAR_SEPARATION = 0.4
_MIN_SEPARATION_KEPT = 0.25
_MIN_MARGIN_KEPT = 0.35

# A sparse update that hides fires.
_SPARSE_DENSITY = 1 / 8
_MAX_MISS_RATE = 0.6
_MISS_RATE_MARGIN = 0.4


@dataclass(frozen=True)
class Harm:
    """The effect of each update on the reference set, tried alone and at its clipped length.

    The ``current`` figures are for the model as it stands. The arrays have a value for each update.
    """

    constant_brier: float
    current_brier: float
    current_risk: float
    current_separation: float
    current_miss_rate: float
    brier: Doubles
    risk: Doubles
    unclipped_risk: Doubles
    margin: Doubles  # How far apart it leaves the classes.
    stretched_separation: Doubles  # Once it is taken several times over.
    logit_shift: Doubles  # How far it moves the logits, as a root mean square.
    reversal: Doubles  # How much better its opposite would do, in error and in separation alike.
    miss_rate: Doubles

    @classmethod
    def measure(
        cls, round: Round, reference: Reference, length_factors: Doubles, name: str = "harm"
    ) -> Self:
        def table() -> list[list[float]]:
            """A row for the current model, and then one for each update."""
            current = reference.trial(np.zeros_like(round.previous))
            rows = [
                [current.brier, current.risk, current.separation, 0, 0, 0, 0, current.miss_rate]
            ]
            for update, factor in zip(round.updates, length_factors.tolist(), strict=True):
                rows.append(_try_update(reference, current, update, factor))
            return rows

        scores = round.score(name, table, _scale_by_column)
        brier, risk, separation, *_, miss_rate = scores[0]
        return cls(reference.constant_brier, brier, risk, separation, miss_rate, *scores[1:].T)

    @property
    def usual_brier(self) -> float:
        return max(float(np.median(self.brier)), self.current_brier)

    @property
    def usual_risk(self) -> float:
        return max(float(np.median(self.risk)), self.current_risk)

    @property
    def usual_miss_rate(self) -> float:
        return max(float(np.median(self.miss_rate)), self.current_miss_rate)

    @property
    def usual_separation(self) -> float:
        return float(np.median(self.stretched_separation))

    @property
    def is_worse(self) -> NDArray[np.bool_]:
        """Which updates leave a far larger error than usual."""
        return self.brier > self.usual_brier + _BRIER_MARGIN

    @property
    def erases_separation(self) -> NDArray[np.bool_]:
        """A tiny honest site may overshoot when stretched, but its own step keeps the margin."""
        was_clear = self.usual_separation > _CLEAR_SEPARATION
        dulls = self.margin < _MIN_MARGIN_KEPT * np.median(self.margin)
        erased = min(_MIN_SEPARATION_KEPT * self.usual_separation, self.current_separation)
        return np.asarray(was_clear & dulls & (self.stretched_separation < erased))

    @property
    def hides_fires(self) -> NDArray[np.bool_]:
        return self.miss_rate > max(_MAX_MISS_RATE, self.usual_miss_rate + _MISS_RATE_MARGIN)


def find_offences(
    round: Round, harm: Harm, strikes: Doubles, *, counts_hiding: bool
) -> dict[str, str]:
    """Gross harm that anyone with the reference set can confirm, in words, by node."""
    lengths = round.norms / (np.median(round.norms) + TINY)
    max_risk = max(_RISK_RATIO * harm.usual_risk, _MIN_RISK)
    is_oversized = (lengths > _OVERSIZE) & (harm.unclipped_risk > max_risk)
    max_brier = harm.constant_brier * np.where(strikes > 0, _NEAR_CONSTANT_AGAIN, _NEAR_CONSTANT)
    is_near_constant = (harm.brier > max_brier) & harm.is_worse
    erases_separation = harm.erases_separation
    hides_fires = harm.hides_fires

    offences = {}
    for row, name in enumerate(round.names):
        if is_oversized[row]:
            offences[name] = (
                f"its update is {lengths[row]:.3g} times the usual length, and raises the loss on "
                f"the reference set from {harm.usual_risk:.2f} to {harm.unclipped_risk[row]:.2f}"
            )
        elif is_near_constant[row]:
            offences[name] = (
                f"its update raises the error on the reference set from {harm.usual_brier:.2f} to "
                f"{harm.brier[row]:.2f}, where always giving one answer scores "
                f"{harm.constant_brier:.2f}"
            )
        elif erases_separation[row]:
            offences[name] = (
                f"its update, taken {_STRETCH} times, brings the agreement with the reference "
                f"set's labels from {harm.usual_separation:.2f} down to "
                f"{harm.stretched_separation[row]:.2f}"
            )
        elif counts_hiding and hides_fires[row] and _densities(round)[row] <= _SPARSE_DENSITY:
            offences[name] = (
                f"its update, although compressed, raises the share of the reference set's fires "
                f"that are missed from {harm.usual_miss_rate:.2f} to {harm.miss_rate[row]:.2f}"
            )
    return offences


def _try_update(
    reference: Reference, current: ReferenceScores, update: Vector, factor: float
) -> list[float]:
    """The figures of one update, in the order of ``Harm``'s arrays."""
    forward = reference.trial(np.float32(factor) * update)
    unclipped = forward if factor == 1 else reference.trial(update)
    backward = forward.extrapolated(current, -1)
    stretched = forward.extrapolated(current, _STRETCH)
    logit_shift = float(np.sqrt(np.square(forward.logits - current.logits).mean()))
    reversal = min(backward.separation - forward.separation, forward.brier - backward.brier)
    return [
        forward.brier,
        forward.risk,
        unclipped.risk,
        forward.margin,
        stretched.separation,
        logit_shift,
        reversal,
        forward.miss_rate,
    ]


def _scale_by_column(figures: Doubles) -> Doubles:
    """Each column is another kind of figure. All come from logits, which round alike."""
    sizes = np.abs(figures)
    scale: Doubles = sizes + np.median(sizes, axis=0) + 0.01
    return scale


def _densities(round: Round) -> Doubles:
    """The share of each update's values that are not zero."""
    return round.score(
        "density", lambda: [np.count_nonzero(update) / update.size for update in round.updates]
    )
