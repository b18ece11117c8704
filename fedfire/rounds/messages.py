"""What a server and a client tell each other in a round, whatever carries it."""

from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from fedfire.core.arrays import Vector
from fedfire.core.storage import Record
from fedfire.model.heads.metrics import Rates
from fedfire.rounds.heterogeneity import MAX_NORM, SEQUENCE_LENGTH

# A campaign's last round only evaluates the last model.
Phase: TypeAlias = Literal["train", "evaluate"]

MAX_METADATA_BYTES = 4096


@dataclass(frozen=True)
class TrainRequest:
    """All that a server tells a client. Nothing in it configures the client.

    ``credited`` is the last round in which this client's update was admitted.
    """

    round: int
    credited: int
    weights: Vector


class EvaluateMetadata(Record):
    """A client's report on the model that it was sent, measured on its own examples."""

    validation: Rates


class TrainMetadata(Record):
    """What a client says beside its update. ``validation`` is for the model that it was sent."""

    round: int = Field(strict=True)
    examples: int = Field(strict=True)
    validation: Rates
    weight_norms: list[Annotated[float, Field(ge=0, le=MAX_NORM)]] = Field(
        min_length=SEQUENCE_LENGTH, max_length=SEQUENCE_LENGTH
    )


@dataclass(frozen=True)
class TrainReply:
    """A client's untrusted bytes: the metadata as JSON, and the update as its codec packed it.

    Without metadata, the client abstains.
    """

    metadata: bytes = b""
    payload: bytes = b""
