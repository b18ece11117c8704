"""What limits an update under ``evidence``, even one that raises no suspicion.

Each bound is a multiple of the round's median. docs/defenses.md gives the reasons.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fedfire.core.arrays import Doubles
from fedfire.defenses.harm import Harm
from fedfire.defenses.round import Round, clipping

_ORDINARY = 1.25  # Of lengths and of sways.


@dataclass(frozen=True)
class Bounds:
    """No sway is divided by less than ``least_sway`` logits."""

    length: float
    harmless_sway: float
    harmful_sway: float
    least_sway: float
    persistence: float
    most_room: float

    @classmethod
    def of(cls, round: Round) -> Self:
        if round.rules.hears_teachers:
            # Peers check a sway to 0.00001 at best, so a coordinator could make up less.
            return cls(2.5, 5, 1.4, least_sway=0.01, persistence=1.4, most_room=2)
        return cls(1.5, 1.4, 1.4, least_sway=0, persistence=1.25, most_room=1)

    def on_length(self, norms: Doubles) -> Doubles:
        return clipping(norms, self.length * float(np.median(norms)))

    def on_sway(self, harm: Harm) -> Doubles:
        usual = float(np.median(harm.sway))
        harmful, harmless = (
            clipping(harm.sway, max(multiple * usual, self.least_sway))
            for multiple in (self.harmful_sway, self.harmless_sway)
        )
        return np.where(harm.is_worse, harmful, harmless)

    def on_persistence(self, trend_lengths: Doubles, room: Doubles) -> Doubles:
        return clipping(trend_lengths / room, self.persistence * float(np.median(trend_lengths)))

    def room(self, norms: Doubles, harm: Harm | None) -> Doubles:
        """How many times as persistent each node may be, and as much undone by the others.

        A site that teaches is both. A large one has long updates, and hard examples sway.
        """
        sizes = norms / (np.median(norms) or 1)
        if harm:
            sways = harm.sway / (max(float(np.median(harm.sway)), self.least_sway) or 1)
            sizes = np.maximum(sizes, sways)
        room: Doubles = (sizes / _ORDINARY).clip(1, self.most_room)
        return room
