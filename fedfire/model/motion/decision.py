"""How much a video's evidence adds to the verifier's logit, or takes from it.

The weights are learnt from replayed clips, by ``tools/starter``. They ship with fedfire and belong
to no model, so that a federation trains what a fire looks like and cannot change how it moves.
"""

from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from fedfire.core.storage import Record, read_record

DECISION_FILE = Path(__file__).with_name("decision.json")


class FlameEvidence(NamedTuple):
    """How a place has moved in the last few seconds."""

    flicker: float  # The motion network's mean logit.
    weakest_flicker: float
    last_flicker: float
    age: float  # In seconds.
    wander: float  # How far it has travelled, in its own sizes.
    growth: float  # The logarithm of its area now to its area at first.
    novelty: float  # How much brighter it was than the camera's background when it appeared.
    size: float  # The logarithm of its share of the frame's height.
    shake: float  # The share of the whole picture that moves.
    is_confirmed: float  # Whether the verifier has seen it twice.
    screened: float  # The screener's logit.


class SmokeEvidence(NamedTuple):
    """What has happened to the camera's background. Each is the square root of a share of it."""

    veiled: float  # It shows through, fainter than it was.
    spreading: float  # The veiled share's rise in the last few seconds.
    billowing: float  # It is smooth, and its brightness keeps changing.
    changed: float  # It is no longer there, as when the camera moves or someone stands before it.
    is_confirmed: float


class NoEvidence(NamedTuple):
    """All that is known of a place in pictures that come too seldom to show motion."""


Evidence: TypeAlias = FlameEvidence | SmokeEvidence | NoEvidence
Case: TypeAlias = Literal["close-up", "frame", "still-close-up", "still-frame", "smoke"]


class Decision(Record):
    """For each case a bias, and a weight for each field of its evidence."""

    biases: dict[Case, float] = {}
    weights: dict[Case, dict[str, float]] = {}

    def shift(self, case: Case, evidence: Evidence) -> float:
        weights = self.weights.get(case, {})
        terms = [weight * getattr(evidence, name) for name, weight in weights.items()]
        return float(self.biases.get(case, 0) + sum(terms))


@cache
def shipped_decision() -> Decision:
    return read_record(DECISION_FILE, Decision)
