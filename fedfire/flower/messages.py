"""The contents of the messages between fedfire's ServerApp and its ClientApp."""

import logging
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from flwr.app import ConfigRecord, Message, RecordDict
from pydantic import Field, ValidationError

from fedfire.arrays import Vector
from fedfire.rounds.admit import Rejection
from fedfire.rounds.messages import MAX_METADATA_BYTES, TrainReply
from fedfire.storage import Record

COUNT, PREPARE, TRAIN, EVALUATE = "query.count", "query.prepare", "train", "evaluate"

_RECORD, _JSON, _BYTES = "fedfire", "json", "bytes"

log = logging.getLogger(__name__)


class Census(Record):
    """How many nodes a simulation has. Its server cannot tell when all have connected."""

    nodes: int = Field(ge=1)


class Readiness(Record):
    name: str = Field(pattern=r"^[\w.-]{1,64}$")
    examples: int = Field(ge=0)
    backbone: str


class _Order(Record):
    round: int
    credited: int


Answer = TypeVar("Answer", bound=Record)


@dataclass(frozen=True)
class TrainRequest:
    """All that a server may tell a node. Nothing in it configures the node."""

    round: int
    credited: int
    weights: Vector

    def content(self) -> RecordDict:
        order = _Order(round=self.round, credited=self.credited).model_dump_json().encode()
        return _content(order, self.weights.astype("<f4", copy=False).tobytes())

    @classmethod
    def of(cls, message: Message) -> "TrainRequest":
        parts = read_report(message)
        if isinstance(parts, Rejection):
            raise ValueError("The message is not one of fedfire's.")
        order = _Order.model_validate_json(parts.statement)
        return cls(order.round, order.credited, np.frombuffer(parts.payload, "<f4"))


def report_content(report: TrainReply | None) -> RecordDict:
    return _content(report.statement, report.payload) if report else RecordDict()


def answer_content(answer: Record) -> RecordDict:
    return _content(answer.model_dump_json().encode(), b"")


def read_report(reply: Message) -> TrainReply | Rejection:
    if reply.has_error():
        log.warning("A node failed: %.500r", reply.error.reason)
        return Rejection.FAILED
    if not reply.content:
        return Rejection.NO_REPLY
    record = reply.content.config_records.get(_RECORD, ConfigRecord())
    statement, payload = record.get(_JSON), record.get(_BYTES)
    if isinstance(statement, bytes) and isinstance(payload, bytes):
        return TrainReply(statement, payload)
    return Rejection.MALFORMED


def read_answer(reply: Message, kind: type[Answer]) -> Answer | None:
    report = read_report(reply)
    if isinstance(report, Rejection) or len(report.statement) > MAX_METADATA_BYTES:
        return None
    try:
        return kind.model_validate_json(report.statement)
    except ValidationError:
        return None


def _content(json: bytes, payload: bytes) -> RecordDict:
    return RecordDict({_RECORD: ConfigRecord({_JSON: json, _BYTES: payload})})
