"""A trained head with its thresholds, as a run stores it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import Field

from fedfire.core.arrays import Matrix, Vector
from fedfire.core.storage import Record, damaged, pack_tensors, read_tensors
from fedfire.model.backbones.backbone import BackboneInfo
from fedfire.model.heads.head import Head
from fedfire.model.heads.two_stage_head import TwoStageHead


class _Header(Record):
    """The record in a model's file. A file of heads describes its backbone in full."""

    backbone: str | BackboneInfo
    threshold: float
    smoke_threshold: float | None = Field(None, exclude_if=lambda threshold: threshold is None)


@dataclass(frozen=True)
class Model:
    """A trained head. ``backbone`` is the fingerprint of the features that it expects."""

    head: Head | TwoStageHead
    weights: Vector
    backbone: str
    threshold: float
    smoke_threshold: float | None = None

    @property
    def tensors(self) -> dict[str, Vector]:
        return self.head.layout.split(self.weights)

    def pack(self) -> bytes:
        header = _Header(
            backbone=self.backbone, threshold=self.threshold, smoke_threshold=self.smoke_threshold
        )
        return pack_tensors(header, self.tensors)

    @classmethod
    def read(cls, path: Path) -> Self:
        header, tensors = read_tensors(path, _Header)
        backbone = header.backbone
        fingerprint = backbone if isinstance(backbone, str) else backbone.fingerprint
        return cls.of(tensors, fingerprint, header.threshold, header.smoke_threshold, path)

    @classmethod
    def of(
        cls,
        tensors: Mapping[str, Matrix],
        backbone: str,
        threshold: float,
        smoke_threshold: float | None,
        origin: Path,
    ) -> Self:
        head = _head_of(tensors, origin)
        if any(tensors[name].shape != shape for name, shape in head.layout.shapes.items()):
            raise damaged(origin, "its layers do not fit together")
        return cls(head, head.layout.join(tensors), backbone, threshold, smoke_threshold)


def _head_of(tensors: Mapping[str, Matrix], origin: Path) -> Head | TwoStageHead:
    """A model's file names no recipe, so its layers tell which head it is."""
    first_layer = tensors["hidden.weight"]
    if first_layer.ndim != 2:
        raise damaged(origin, "its first layer is no matrix")
    hidden, inputs = first_layer.shape
    if "verifier.weight" in tensors:
        return TwoStageHead(inputs, hidden, tensors["verifier.weight"].size // 2)
    return Head(inputs, hidden)
