"""The rule that weighs each update by its bounds, its node's doubt and its node's strikes."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from fedfire.core.arrays import Doubles, Vector
from fedfire.defenses.base import Rule
from fedfire.defenses.decision import Decision
from fedfire.defenses.evidence import bounds
from fedfire.defenses.evidence.harm import Harm, find_offences
from fedfire.defenses.evidence.likeness import TINY, Likeness
from fedfire.defenses.round import Round

# A node's memory is one vector: its strikes, its doubt, and then its trend.
_COUNTS = slice(0, 2)
_TREND = slice(2, None)
_TREND_DECAY = 0.7

# What honest nodes stay within. Doubt grows by the excess, in units of these.
_MAX_OPPOSITION = 0.12
_MAX_UNDOING = 0.08
_MAX_REVERSAL = 0.02
_MAX_DISSENT = 0.02

_MAX_DOUBT = 3.0
_DOUBT_FADING = 0.25  # In a clean round, at most.
_STRIKE_FADING = 0.5


class Evidence(Rule):
    """A rule that bounds every update, doubts some nodes, and evicts one after ``strikes``.

    With ``strikes_hiding``, a sparse update that hides most fires gets a strike, although it
    falls short of hiding all. With ``forgives_label_skew``, among more than two classes it is no
    offence to favour one's own.
    """

    remembers: ClassVar[bool] = True

    strikes: int = Field(3, ge=1)
    strikes_hiding: bool = True
    forgives_label_skew: bool = False

    def decide(self, round: Round) -> Decision:
        if len(round) == 1:
            return Decision(np.ones(1))

        blank = np.zeros(_TREND.start + round.updates.shape[1], np.float32)
        memories = [round.memory.get(name, blank) for name in round.names]
        strikes, doubt = np.array([memory[_COUNTS] for memory in memories], np.float64).T
        likeness = Likeness(round, [memory[_TREND] for memory in memories])
        length_factors = bounds.on_length(round.norms)

        harm = None
        offences: dict[str, str] = {}
        if round.reference:
            harm = Harm.measure(round, round.reference, length_factors)
            offences = self._offences(round, harm, length_factors, strikes)
        is_struck = np.isin(round.names, list(offences))
        strikes = np.maximum(strikes + np.where(is_struck, 1, -_STRIKE_FADING), 0)

        room = bounds.room(round.norms, harm)
        signs = _signs(likeness, harm, room)
        excess = np.max(list(signs.values()), axis=0) - 1
        doubt += np.where(excess > 0, excess, _DOUBT_FADING * np.maximum(excess, -1))
        doubt = doubt.clip(is_struck.astype(np.float64), _MAX_DOUBT)

        counts = np.column_stack([strikes, doubt])
        memories = _next_memories(round, likeness.trends, length_factors, counts)
        trend_lengths = round.score(
            "persistence", lambda: [np.linalg.norm(memory[_TREND]) for memory in memories]
        )
        persistence_factors = bounds.on_persistence(trend_lengths, room)
        shift_factors = bounds.on_logit_shift(harm) if harm else 1

        trust = np.maximum(1 - doubt, 0)
        weights = trust * np.square(persistence_factors * shift_factors) / likeness.copies
        return Decision(
            length_factors * weights / (weights.sum() + TINY),
            suspects={
                name: offences.get(name) or _strongest_sign(signs, row)
                for row, name in enumerate(round.names)
                if doubt[row] >= 1
            },
            evictions={
                name: f"{offences[name]}; that makes {count:g} strikes, and {self.strikes} evict"
                for name, count in zip(round.names, strikes, strict=True)
                if name in offences and count >= self.strikes
            },
            memory=dict(zip(round.names, memories, strict=True)),
        )

    def _offences(
        self, round: Round, harm: Harm, length_factors: Doubles, strikes: Doubles
    ) -> dict[str, str]:
        """The reason for each strike of this round, by node."""
        offences = find_offences(round, harm, strikes, counts_hiding=self.strikes_hiding)
        if not (offences and self.forgives_label_skew and round.reference):
            return offences
        if np.unique(round.reference.labels).size <= 2:
            return offences  # Of two classes, answering only one is the attack that matters most.

        reference = round.reference.without_leaning()
        harm = Harm.measure(round, reference, length_factors, "harm-without-leaning")
        remaining = find_offences(round, harm, strikes, counts_hiding=self.strikes_hiding)
        return {name: offences[name] for name in remaining if name in offences}


def _signs(likeness: Likeness, harm: Harm | None, room: Doubles) -> dict[str, Doubles]:
    """Signs of working against the others, each scaled so that honest nodes stay below one."""
    opposition = -likeness.agreement / (_MAX_OPPOSITION + likeness.spread)
    undoing = likeness.undone / room / (_MAX_UNDOING + likeness.spread)
    signs = {
        "its update opposes the others'": opposition,
        "the others keep undoing its updates": undoing,
    }
    if harm:
        # A hundred examples alone would wrong a site whose images are unlike them.
        dissent = 0.5 + (np.median(likeness.agreement) - likeness.agreement) / _MAX_DISSENT
        reversal = harm.reversal / _MAX_REVERSAL
        signs["its update does better reversed"] = np.minimum(reversal, dissent)
    return signs


def _strongest_sign(signs: Mapping[str, Doubles], row: int) -> str:
    strongest = max(signs, key=lambda sign: signs[sign][row])
    if signs[strongest][row] > 1:
        return strongest
    return "doubt remains from earlier rounds"


def _next_memories(
    round: Round, trends: Sequence[Vector], length_factors: Doubles, counts: Doubles
) -> list[Vector]:
    """Trends are in units of the median length, so that all rounds count alike."""
    usual_length = np.median(round.norms) or 1
    shares = ((1 - _TREND_DECAY) * length_factors / usual_length).clip(0, 1 / TINY)

    memories = []
    step = np.empty_like(round.updates[0])
    for row, update in enumerate(round.updates):
        memory = np.empty(_TREND.start + update.size, np.float32)
        memory[_COUNTS] = counts[row]
        np.multiply(trends[row], np.float32(_TREND_DECAY), out=memory[_TREND])
        memory[_TREND] += np.multiply(update, np.float32(shares[row]), out=step)
        memories.append(memory)
    return memories
