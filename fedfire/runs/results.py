"""What a finished run leaves: the model, and its summary."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fedfire.arrays import Vector
from fedfire.learning.head import Head
from fedfire.learning.metrics import Rates
from fedfire.storage import Record, pack_tensors, read_tensors


class Summary(Record):
    """A research task has ``accuracy`` and ``confusion``, true class by answer, for ``test``."""

    rounds: int
    model_sha256: str
    uplink_bytes_per_update: int
    attackers: list[str] | None
    evicted: dict[str, int]
    test: Rates | None
    test_by_source: dict[str, Rates]
    selected_round: int
    validation: Rates | None
    eviction_reasons: dict[str, str]
    rejections: dict[str, dict[str, int]]
    backbone: str
    parameters: int
    synthetic: bool
    accuracy: float | None = None
    confusion: list[list[int]] | None = None


class _Header(Record):
    backbone: str
    threshold: float


@dataclass(frozen=True)
class Model:
    """A trained head. ``backbone`` is the fingerprint of the features that it expects."""

    head: Head
    weights: Vector
    backbone: str
    threshold: float

    def pack(self) -> bytes:
        header = _Header(backbone=self.backbone, threshold=self.threshold)
        return pack_tensors(header, self.head.layout.split(self.weights))

    @classmethod
    def read(cls, path: Path) -> Self:
        header, tensors = read_tensors(path, _Header)
        hidden, inputs = tensors["hidden.weight"].shape
        head = Head(inputs, hidden)
        return cls(head, head.layout.join(tensors), header.backbone, header.threshold)
