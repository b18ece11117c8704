"""fedfire's requests and replies as the contents of Flower's messages.

A model travels as an ``ArrayRecord`` of its named tensors, as Flower's mods expect. So does a
compressed update, as one array of bytes.
"""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, RecordDict
from pydantic import Field, ValidationError

from fedfire.core.arrays import Doubles, Layout, Vector
from fedfire.core.storage import Record
from fedfire.federation.state import wire_pb2 as wire
from fedfire.flower.ndarrays import to_array, to_numpy
from fedfire.rounds.admit import Rejection
from fedfire.rounds.messages import MAX_METADATA_BYTES, TrainReply, TrainRequest

COUNT, PREPARE = "query.count", "query.prepare"
ARRAYS, CONFIG = "arrays", "config"

_METADATA, _JSON, _SIGNATURE, _UPDATE = "metadata", "json", "signature", "update"

Metadata = TypeVar("Metadata", bound=Record)


class NodeCount(Record):
    """How many nodes a simulation has, since its server cannot tell. None from a real node."""

    nodes: int | None = Field(ge=1)


class Readiness(Record):
    name: str = Field(pattern=r"^[\w.-]{1,64}$")
    examples: int = Field(ge=0)
    backbone: str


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
    return ArrayRecord({n: Array("uint8", (len(c),), "bytes", c) for n, c in contents.items()})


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
    if isinstance(reply := read_reply(message), Rejection):
        return None
    try:
        return kind.model_validate_json(reply.metadata)
    except ValidationError:
        return None


def failure_in(reply: Message) -> str | None:
    return f"{reply.error.reason or 'it failed'!r:.300}" if reply.has_error() else None


def signed_content(update: wire.Update) -> RecordDict:
    content = reply_content(TrainReply(update.statement, update.payload))
    content[_SIGNATURE] = ConfigRecord(
        {"node": update.node, "answered-before": update.answered_before, "ecdsa": update.signature}
    )
    return content


def read_signed(message: Message) -> wire.Update | None:
    """Only the known fields, and the signature is not yet checked."""
    reply = read_reply(message)
    if reply == Rejection.NO_REPLY:
        reply = TrainReply()
    if isinstance(reply, Rejection):
        return None
    match dict(message.content.config_records.get(_SIGNATURE, ConfigRecord())):
        case {"node": str(node), "answered-before": bool(claim), "ecdsa": bytes(signature)}:
            return wire.Update(
                node=node,
                statement=reply.metadata,
                payload=reply.payload,
                answered_before=claim,
                signature=signature,
            )
    return None
