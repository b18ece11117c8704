"""A coordinator's published scores, and how a peer takes them."""

import math
from collections.abc import Iterable, Sequence
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from fedfire.core.arrays import Doubles
from fedfire.defenses.decision import Decision
from fedfire.defenses.round import Audit, Measurement, Scores
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.encoding import encode_decision
from fedfire.federation.state.signing import sha256

_TOLERANCE = 1e-3


class Scrutiny(Enum):
    """How closely a peer compares published scores with its own measurements."""

    NONE = auto()  # For a block that a quorum has committed.
    FORM = auto()  # What every processor judges alike.
    VALUES = auto()


class FalseScoresError(Exception):
    """A published score that is not what this node measures. That alone proves nothing."""

    def __init__(self, name: str, node: str | None = None) -> None:
        super().__init__(name)
        self.node = node


def publish(scores: Scores) -> list[wire.Score]:
    return [
        wire.Score(name=name, shape=values.shape, values=values.ravel().tolist())
        for name, values in scores.items()
    ]


def audit_of(published: Iterable[wire.Score], scrutiny: Scrutiny) -> Audit:
    """What makes a defense decide from the published scores, instead of its own."""
    claims = {score.name: score for score in published}

    def audit(measurement: Measurement) -> Doubles:
        name = measurement.name
        claim = claims.get(name)
        if claim is None or len(claim.shape) > 2 or math.prod(claim.shape) != len(claim.values):
            raise FalseScoresError(name)
        claimed: Doubles = np.array(claim.values, np.float64).reshape(tuple(claim.shape))
        if scrutiny == Scrutiny.NONE:
            return claimed

        measured = measurement.take()
        if claimed.shape != measured.shape:
            raise FalseScoresError(name)
        wrong = ~np.isfinite(claimed)
        if scrutiny == Scrutiny.VALUES:
            wrong |= ~(np.abs(claimed - measured) <= tolerance(measurement, measured))
        if wrong.any():
            raise FalseScoresError(name, _most_disputed(wrong, measurement.nodes))
        return claimed

    return audit


def tolerance(measurement: Measurement, measured: Doubles) -> Doubles:
    """Never absolute: a rule may divide by a score, and what is zero must stay zero."""
    return _TOLERANCE * measurement.scale(measured)


def decision_digest(decision: Decision | None) -> bytes:
    return sha256(encode_decision(decision)) if decision else b""


def _most_disputed(wrong: NDArray[np.bool_], nodes: Sequence[str]) -> str | None:
    """A guess from the shape: scores have a row for each node, or a column, or both."""
    table = np.atleast_2d(wrong)
    count = len(nodes)
    if table.shape == (count, count):
        disputes = table.sum(axis=0) + table.sum(axis=1)
    elif wrong.ndim == 2 and len(table) in (count, count + 1):
        disputes = table[-count:].sum(axis=1)
    else:
        disputes = table.sum(axis=0)

    if len(disputes) != count or not disputes.any():
        return None
    return nodes[int(disputes.argmax())]
