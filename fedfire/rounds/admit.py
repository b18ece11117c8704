"""Turns untrusted replies into a finite matrix of updates, or into named rejections."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TypeAlias, TypeVar

import numpy as np
from pydantic import ValidationError

from fedfire.compression.codec import Codec, PayloadError, WrongLengthError
from fedfire.core.arrays import Layout, Matrix, Vector
from fedfire.rounds.messages import MAX_METADATA_BYTES, TrainMetadata, TrainReply

MAX_VALUE = 1e12  # Sums of squares of larger values could overflow float32.


class Rejection(StrEnum):
    """Why a node's update takes no part in a round."""

    NO_REPLY = "no-reply"
    FAILED = "failed"
    DUPLICATE = "duplicate"
    MALFORMED = "malformed"
    WRONG_ROUND = "wrong-round"
    FALSE_COUNT = "false-count"
    WRONG_LENGTH = "wrong-length"
    CORRUPT = "corrupt"
    NOT_FINITE = "not-finite"
    TOO_LARGE = "too-large"
    TOO_FEW = "too-few"


ABSENCES = frozenset({Rejection.NO_REPLY, Rejection.FAILED})

Reply = TypeVar("Reply")
# For each node that was asked, all that came from it.
Replies: TypeAlias = Mapping[str, Sequence[TrainReply | Rejection]]


@dataclass(frozen=True)
class Admission:
    """The updates that a round accepts, and the reason for each that it does not.

    ``updates`` has a row for each of ``names``, which are sorted.
    """

    names: Sequence[str]
    updates: Matrix
    rejected: Mapping[str, Rejection]
    metadata: Mapping[str, TrainMetadata] = field(default_factory=dict)
    payload_bytes: Mapping[str, int] = field(default_factory=dict)

    def unless_fewer_than(self, min_updates: int) -> "Admission":
        if len(self.names) >= min_updates:
            return self
        rejected = {**self.rejected, **dict.fromkeys(self.names, Rejection.TOO_FEW)}
        return Admission([], self.updates[:0], dict(sorted(rejected.items())))


def admit(
    replies: Mapping[str, Sequence[Reply | Rejection]],
    decode: Callable[[str, Reply, Vector], Rejection | None],
    rows: Matrix,
) -> Admission:
    """``decode`` fills a row with a node's update. ``rows`` has room for every node."""
    names: list[str] = []
    rejected = {}
    for name, received in sorted(replies.items()):
        problem: Rejection | None
        if len(received) != 1:
            problem = Rejection.DUPLICATE if received else Rejection.NO_REPLY
        elif isinstance(received[0], Rejection):
            problem = received[0]
        else:
            row = rows[len(names)]
            with np.errstate(all="ignore"):
                problem = decode(name, received[0], row) or _check_values(row)

        if problem:
            rejected[name] = problem
        else:
            names.append(name)
    return Admission(names, rows[: len(names)], rejected)


def admit_replies(
    replies: Replies, round: int, examples: Mapping[str, int] | None, codec: Codec, layout: Layout
) -> Admission:
    """``examples`` has the count that each node gave when it joined, if nodes do."""
    metadata_by_node = {}
    payload_bytes = {}

    def decode(name: str, reply: TrainReply, row: Vector) -> Rejection | None:
        if len(reply.metadata) > MAX_METADATA_BYTES:
            return Rejection.MALFORMED
        try:
            metadata = TrainMetadata.model_validate_json(reply.metadata)
            if metadata.round != round:
                return Rejection.WRONG_ROUND
            if metadata.examples <= 0 or (examples and metadata.examples != examples[name]):
                return Rejection.FALSE_COUNT
            row[:] = codec.decode(reply.payload, layout)
        except ValidationError:
            return Rejection.MALFORMED
        except WrongLengthError:
            return Rejection.WRONG_LENGTH
        except PayloadError:
            return Rejection.CORRUPT
        metadata_by_node[name] = metadata
        payload_bytes[name] = len(reply.payload)
        return None

    admitted = admit(replies, decode, np.empty((len(replies), layout.size), np.float32))
    return Admission(
        admitted.names,
        admitted.updates,
        admitted.rejected,
        {name: metadata_by_node[name] for name in admitted.names},
        {name: payload_bytes[name] for name in admitted.names},
    )


def _check_values(row: Vector) -> Rejection | None:
    if row @ row < MAX_VALUE:  # One quick pass clears every ordinary update.
        return None
    if not np.isfinite(row).all():
        return Rejection.NOT_FINITE
    if np.abs(row).max() > MAX_VALUE:
        return Rejection.TOO_LARGE
    return None
