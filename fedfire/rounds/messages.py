"""What a node sends in a round."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from fedfire.learning.metrics import Rates
from fedfire.rounds.heterogeneity import SEQUENCE_LENGTH
from fedfire.storage import Record

MAX_METADATA_BYTES = 4096


class TrainMetadata(Record):
    """``validation`` is for the model that the node was sent, on the node's own images."""

    round: int = Field(strict=True)
    examples: int = Field(strict=True)
    validation: Rates
    weight_norms: list[Annotated[float, Field(ge=0, le=1e30)]] = Field(
        min_length=SEQUENCE_LENGTH, max_length=SEQUENCE_LENGTH
    )


class EvaluateReply(Record):
    """A node's validation of the last model."""

    validation: Rates


@dataclass(frozen=True)
class TrainReply:
    """Untrusted bytes: a ``Statement`` as JSON, and the update as its codec packed it."""

    statement: bytes
    payload: bytes
