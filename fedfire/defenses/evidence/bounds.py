"""What limits an update under ``evidence``, even one that raises no suspicion.

Each bound is a multiple of the round's median. docs/defenses.md gives the reasons.
"""

import numpy as np

from fedfire.core.arrays import Doubles
from fedfire.defenses.evidence.harm import Harm
from fedfire.defenses.round import clipping

_MAX_LENGTH = 2.5
_MAX_HARMLESS_SWAY = 5
_MAX_HARMFUL_SWAY = 1.4
_MAX_PERSISTENCE = 1.4
_MAX_ROOM = 2
_ORDINARY = 1.25  # Of lengths and of sways.
# In logits. Peers check a sway to 0.00001 at best, so a coordinator could make up less.
_MIN_SWAY = 0.01


def on_length(norms: Doubles) -> Doubles:
    return clipping(norms, _MAX_LENGTH * float(np.median(norms)))


def on_sway(harm: Harm) -> Doubles:
    usual = float(np.median(harm.sway))
    harmful = clipping(harm.sway, max(_MAX_HARMFUL_SWAY * usual, _MIN_SWAY))
    harmless = clipping(harm.sway, max(_MAX_HARMLESS_SWAY * usual, _MIN_SWAY))
    return np.where(harm.is_worse, harmful, harmless)


def on_persistence(trend_lengths: Doubles, room: Doubles) -> Doubles:
    return clipping(trend_lengths / room, _MAX_PERSISTENCE * float(np.median(trend_lengths)))


def room(norms: Doubles, harm: Harm | None) -> Doubles:
    """How many times as persistent each node may be, and as much undone by the others.

    A site that teaches is both. A large one has long updates, and hard examples sway.
    """
    sizes = norms / (np.median(norms) or 1)
    if harm:
        sways = harm.sway / max(float(np.median(harm.sway)), _MIN_SWAY)
        sizes = np.maximum(sizes, sways)
    allowed: Doubles = (sizes / _ORDINARY).clip(1, _MAX_ROOM)
    return allowed
