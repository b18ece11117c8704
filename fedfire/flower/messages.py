"""fedfire's requests and replies as the contents of Flower's messages.

A model travels as an ``ArrayRecord`` of its named tensors, as Flower's mods expect. So does a
compressed update, as one array of bytes.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, RecordDict
from pydantic import Field, ValidationError

from fedfire.core.arrays import Doubles, Layout, Vector
from fedfire.core.storage import Record
from fedfire.flower.ndarrays import to_array, to_numpy
from fedfire.rounds.admit import Rejection
from fedfire.rounds.messages import MAX_METADATA_BYTES, TrainReply, TrainRequest

# The types of messages, beside Flower's train and evaluate.
COUNT = "query.count"
PREPARE = "query.prepare"

# The records of a message, and the keys in them.
ARRAYS = "arrays"
CONFIG = "config"
_METADATA = "metadata"
_SIGNATURE = "signature"
_JSON = "json"
_UPDATE = "update"

Metadata = TypeVar("Metadata", bound=Record)


class NodeCount(Record):
    """The number of nodes in a simulation, which its server cannot tell. None from a real node."""

    nodes: int | None = Field(ge=1)


class Readiness(Record):
    """What a node says of itself once it has its features."""

    name: str = Field(pattern=r"^[\w.-]{1,64}$")
    examples: int = Field(ge=0)
    backbone: str


class SignedReply(Protocol):
    """A reply with its sender's name and signature. Checking these is the roster's task.

    ``statement`` is the reply's metadata. ``answered_before`` is the sender's claim that it stood
    ready in the round before.
    """

    node: str
    statement: bytes
    payload: bytes
    answered_before: bool
    signature: bytes


@dataclass
class _ReceivedReply:
    """A ``SignedReply`` as it was read from a message."""

    node: str
    statement: bytes
    payload: bytes
    answered_before: bool
    signature: bytes


def to_arrays(weights: Vector | Doubles, layout: Layout) -> ArrayRecord:
    tensors = layout.split(weights)  # type: ignore[arg-type]
    return ArrayRecord({name: to_array(tensor) for name, tensor in tensors.items()})


def from_arrays(arrays: ArrayRecord) -> Vector:
    tensors = [to_numpy(array).ravel() for array in arrays.values()]
    return np.concatenate(tensors) if tensors else np.empty(0, np.float32)


def request_content(arrays: ArrayRecord, round: int, credited: int) -> RecordDict:
    config = ConfigRecord({"server-round": round, "credited": credited})
    return RecordDict({ARRAYS: arrays, CONFIG: config})


def read_request(message: Message) -> TrainRequest:
    config = message.content.config_records[CONFIG]
    weights = from_arrays(message.content.array_records[ARRAYS])
    return TrainRequest(int(str(config["server-round"])), int(str(config["credited"])), weights)


def metadata_content(metadata: Record) -> RecordDict:
    return reply_content(TrainReply(metadata.model_dump_json().encode()))


def reply_content(reply: TrainReply) -> RecordDict:
    content = RecordDict()
    if reply.metadata:
        content[_METADATA] = ConfigRecord({_JSON: reply.metadata})
    if reply.payload:
        content[ARRAYS] = byte_arrays({_UPDATE: reply.payload})
    return content


def byte_arrays(contents: Mapping[str, bytes]) -> ArrayRecord:
    """Raw, so that nothing is copied or parsed on the way."""
    arrays = {
        name: Array("uint8", (len(content),), "bytes", content)
        for name, content in contents.items()
    }
    return ArrayRecord(arrays)


def read_reply(message: Message) -> TrainReply | Rejection:
    if message.has_error():
        return Rejection.FAILED
    if not message.content.keys() - {_SIGNATURE}:
        return Rejection.NO_REPLY
    metadata = message.content.config_records.get(_METADATA, ConfigRecord()).get(_JSON)
    if not isinstance(metadata, bytes) or len(metadata) > MAX_METADATA_BYTES:
        return Rejection.MALFORMED
    update = message.content.array_records.get(ARRAYS, ArrayRecord()).get(_UPDATE)
    return TrainReply(metadata, update.data if update else b"")


def read_metadata(message: Message, kind: type[Metadata]) -> Metadata | None:
    reply = read_reply(message)
    if isinstance(reply, Rejection):
        return None
    try:
        return kind.model_validate_json(reply.metadata)
    except ValidationError:
        return None


def failure_in(reply: Message) -> str | None:
    """The reason of an error reply, short and quoted, since a node may write anything there."""
    if not reply.has_error():
        return None
    return repr(reply.error.reason or "it failed")[:300]


def signed_content(update: SignedReply) -> RecordDict:
    content = reply_content(TrainReply(update.statement, update.payload))
    content[_SIGNATURE] = ConfigRecord(
        {"node": update.node, "answered-before": update.answered_before, "ecdsa": update.signature}
    )
    return content


def read_signed(message: Message) -> SignedReply | None:
    """Only the known fields, and the signature is not yet checked."""
    reply = read_reply(message)
    if reply == Rejection.NO_REPLY:
        reply = TrainReply()
    if isinstance(reply, Rejection):
        return None
    match dict(message.content.config_records.get(_SIGNATURE, ConfigRecord())):
        case {"node": str(node), "answered-before": bool(claim), "ecdsa": bytes(signature)}:
            return _ReceivedReply(
                node=node,
                statement=reply.metadata,
                payload=reply.payload,
                answered_before=claim,
                signature=signature,
            )
    return None
