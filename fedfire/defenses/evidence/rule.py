"""The default defense: it evicts for doing harm, never for being different.

Three layers, from mild to final. Every update is *bounded* in length, in its effect on the
reference set and in persistence. Signs of working against the others build up *doubt*, which
takes a node's weight and fades again. Only gross harm on the reference set gives a *strike*,
and strikes evict. docs/defenses.md gives the reason for each limit.
"""

from typing import ClassVar

import numpy as np
from pydantic import Field

from fedfire.core.arrays import Doubles, Matrix
from fedfire.defenses.base import Rule
from fedfire.defenses.decision import Decision
from fedfire.defenses.evidence import bounds
from fedfire.defenses.evidence.harm import STRETCH, Harm
from fedfire.defenses.evidence.likeness import TINY, Likeness
from fedfire.defenses.round import Round

_TREND_KEEPS = 0.7

# What honest nodes stay within. Doubt grows by the excess, in units of these.
_OPPOSITION, _UNDOING, _REVERSAL, _DISSENT = 0.12, 0.08, 0.02, 0.02
_MAX_DOUBT, _DOUBT_FADES = 3.0, 0.25

# Gross harm: near the score of a constant answer, and far worse than the others.
_CLEAR_SEPARATION, _SEPARATION_KEPT, _MARGIN_KEPT = 0.4, 0.25, 0.35
_NEAR_CONSTANT, _NEAR_CONSTANT_AGAIN = 0.88, 0.72
_OVERSIZE, _RISK_RATIO, _MIN_RISK = 3.0, 2.0, 0.7  # Even odds on two classes score 0.69.
_SPARSE, _MAX_HIDDEN, _HIDDEN_MARGIN = 1 / 8, 0.6, 0.4
_STRIKES_FADE = 0.5


class Evidence(Rule):
    """A node's memory is its strikes, its doubt, and then its trend."""

    remembers: ClassVar[bool] = True

    strikes: int = Field(3, ge=1)
    # It strikes a sparse update that hides most fires, although it falls short of hiding all.
    strikes_hiding: bool = True
    # Among more than two classes, leaning to one's own is no offence.
    forgives_label_skew: bool = False

    def decide(self, round: Round) -> Decision:
        if len(round) == 1:
            return Decision(np.ones(1))
        blank = np.zeros(2 + round.updates.shape[1], np.float32)
        memories = [round.memory.get(name, blank) for name in round.names]
        strikes, doubt = np.array([entry[:2] for entry in memories], np.float64).T
        likeness = Likeness(round, [entry[2:] for entry in memories])
        clipped = bounds.on_length(round.norms)
        harm = Harm.measure(round, round.reference, clipped) if round.reference else None

        offences = _offences(round, harm, strikes, self.strikes_hiding) if harm else {}
        if offences and self.forgives_label_skew:
            offences = _beyond_label_skew(offences, round, clipped, strikes, self.strikes_hiding)
        struck = np.isin(round.names, list(offences))
        strikes = np.maximum(strikes + np.where(struck, 1, -_STRIKES_FADE), 0)
        room = bounds.room(round.norms, harm)
        signs = _signs(likeness, harm, room)
        excess = np.max(list(signs.values()), axis=0) - 1
        doubt += np.where(excess > 0, excess, _DOUBT_FADES * np.maximum(excess, -1))
        doubt = doubt.clip(struck.astype(np.float64), _MAX_DOUBT)

        memory = _next_memories(round, likeness, clipped, np.column_stack([strikes, doubt]))
        lengths = round.score(
            "persistence", lambda: [np.linalg.norm(entry[2:]) for entry in memory]
        )
        persistence = bounds.on_persistence(lengths, room)
        sway = bounds.on_sway(harm) if harm else 1
        weights = np.maximum(1 - doubt, 0) * np.square(persistence * sway) / likeness.copies
        return Decision(
            clipped * weights / (weights.sum() + TINY),
            suspects={
                name: offences.get(name) or _strongest(signs, row)
                for row, name in enumerate(round.names)
                if doubt[row] >= 1
            },
            evictions={
                name: f"{offences[name]}; that makes {count:g} strikes, and {self.strikes} evict"
                for name, count in zip(round.names, strikes, strict=True)
                if name in offences and count >= self.strikes
            },
            memory=dict(zip(round.names, memory, strict=True)),
        )


def _offences(round: Round, harm: Harm, strikes: Doubles, strikes_hiding: bool) -> dict[str, str]:
    """Harm that anyone with the reference set can confirm, by node."""
    usual_brier, is_worse = harm.usual_brier, harm.is_worse
    usual_risk = max(float(np.median(harm.risk)), harm.current_risk)
    lengths = round.norms / (np.median(round.norms) + TINY)
    bar = harm.constant_brier * np.where(strikes > 0, _NEAR_CONSTANT_AGAIN, _NEAR_CONSTANT)
    usual_separation = float(np.median(harm.stretched))
    erased = min(_SEPARATION_KEPT * usual_separation, harm.current_separation)
    # A tiny honest site may overshoot when stretched, but its own step keeps the classes apart.
    dulled = harm.margin < _MARGIN_KEPT * np.median(harm.margin)
    usual_hidden = max(float(np.median(harm.hidden)), harm.current_hidden)
    hides = harm.hidden > max(_MAX_HIDDEN, usual_hidden + _HIDDEN_MARGIN)
    offences = {}
    for row, name in enumerate(round.names):
        risk, brier = harm.sent_risk[row], harm.brier[row]
        if lengths[row] > _OVERSIZE and risk > max(_RISK_RATIO * usual_risk, _MIN_RISK):
            offences[name] = (
                f"its update is {lengths[row]:.3g} times the usual length, and raises the loss on "
                f"the reference set from {usual_risk:.2f} to {risk:.2f}"
            )
        elif brier > bar[row] and is_worse[row]:
            offences[name] = (
                f"its update raises the error on the reference set from {usual_brier:.2f} to "
                f"{brier:.2f}, where always giving one answer scores {harm.constant_brier:.2f}"
            )
        elif usual_separation > _CLEAR_SEPARATION and dulled[row] and harm.stretched[row] < erased:
            offences[name] = (
                f"its update, taken {STRETCH} times, brings the agreement with the reference set's "
                f"labels from {usual_separation:.2f} down to {harm.stretched[row]:.2f}"
            )
        elif strikes_hiding and hides[row] and _density(round)[row] <= _SPARSE:
            offences[name] = (
                f"its update, although compressed, raises the share of the reference set's fires "
                f"that are missed from {usual_hidden:.2f} to {harm.hidden[row]:.2f}"
            )
    return offences


def _beyond_label_skew(
    offences: dict[str, str], round: Round, clipped: Doubles, strikes: Doubles, strikes_hiding: bool
) -> dict[str, str]:
    """Of two classes, answering only one is the attack that matters most, so it stays one."""
    if not round.reference or np.unique(round.reference.labels).size <= 2:
        return offences
    harm = Harm.measure(round, round.reference.without_leaning(), clipped, "harm-without-leaning")
    remaining = _offences(round, harm, strikes, strikes_hiding)
    return {name: offences[name] for name in remaining if name in offences}


def _density(round: Round) -> Doubles:
    """The share of each update's values that are not zero."""
    return round.score("density", lambda: [np.count_nonzero(u) / u.size for u in round.updates])


def _signs(likeness: Likeness, harm: Harm | None, room: Doubles) -> dict[str, Doubles]:
    """Signs of working against the others, each scaled so that honest nodes stay below one."""
    signs = {
        "its update opposes the others'": -likeness.agreement / (_OPPOSITION + likeness.spread),
        "the others keep undoing its updates": likeness.undone
        / room
        / (_UNDOING + likeness.spread),
    }
    if harm:
        # A hundred examples alone would wrong a site whose images are unlike them.
        dissent = 0.5 + (np.median(likeness.agreement) - likeness.agreement) / _DISSENT
        signs["its update does better reversed"] = np.minimum(harm.reversal / _REVERSAL, dissent)
    return signs


def _strongest(signs: dict[str, Doubles], row: int) -> str:
    sign = max(signs, key=lambda name: signs[name][row])
    return sign if signs[sign][row] > 1 else "doubt remains from earlier rounds"


def _next_memories(
    round: Round, likeness: Likeness, clipped: Doubles, counts: Doubles
) -> list[Matrix]:
    """Each node's counts, then its trend: in units of the median length, so rounds count alike."""
    shares = ((1 - _TREND_KEEPS) * clipped / (np.median(round.norms) or 1)).clip(0, 1 / TINY)
    memories, step = [], np.empty_like(round.updates[0])
    for own, trend, share, update in zip(
        counts, likeness.trends, shares, round.updates, strict=True
    ):
        entry = np.empty(2 + step.size, np.float32)
        entry[:2] = own
        np.multiply(trend, np.float32(_TREND_KEEPS), out=entry[2:])
        entry[2:] += np.multiply(update, np.float32(share), out=step)
        memories.append(entry)
    return memories
