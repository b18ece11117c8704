"""A coordinator's published scores, and how a peer takes them."""

import math
from collections.abc import Callable, Iterable
from enum import Enum, auto

import numpy as np
from numpy.typing import ArrayLike

from fedfire.arrays import Doubles
from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.encoding import encode_decision
from fedfire.consensus.signing import sha256
from fedfire.defenses.decision import Decision
from fedfire.defenses.round import Audit, Scores

_TOLERANCE, _NEGLIGIBLE = 1e-3, 1e-9


class Scrutiny(Enum):
    NONE = auto()  # For a block that a quorum has committed.
    FORM = auto()  # What every processor judges alike.
    VALUES = auto()


class FalseScoresError(Exception):
    """The scores are not what this node measures. That alone proves nothing."""


def publish(scores: Scores) -> list[wire.Score]:
    return [wire.Score(name=n, shape=v.shape, values=v.ravel().tolist()) for n, v in scores.items()]


def audit_of(published: Iterable[wire.Score], scrutiny: Scrutiny) -> Audit:
    claims = {score.name: score for score in published}

    def audit(name: str, measure: Callable[[], ArrayLike]) -> Doubles:
        claim = claims.get(name)
        if claim is None or len(claim.shape) > 2 or math.prod(claim.shape) != len(claim.values):
            raise FalseScoresError(name)
        claimed: Doubles = np.array(claim.values, np.float64).reshape(tuple(claim.shape))
        if scrutiny != Scrutiny.NONE:
            measured = np.asarray(measure(), np.float64)
            if claimed.shape != measured.shape or not np.isfinite(claimed).all():
                raise FalseScoresError(name)
            if scrutiny == Scrutiny.VALUES and not _agree(claimed, measured):
                raise FalseScoresError(name)
        return claimed

    return audit


def decision_digest(decision: Decision | None) -> bytes:
    return sha256(encode_decision(decision)) if decision else b""


def _agree(claimed: Doubles, measured: Doubles) -> bool:
    """Each value's error may be that of its row or column, since sums that cancel lose digits.

    Medians give the size, so that one huge update buys no slack for the others.
    """
    sizes = np.abs(np.atleast_2d(measured))
    usual = np.maximum(np.median(sizes, axis=0), np.median(sizes, axis=1, keepdims=True))
    return bool((np.abs(claimed - measured) <= _TOLERANCE * (sizes + usual) + _NEGLIGIBLE).all())
