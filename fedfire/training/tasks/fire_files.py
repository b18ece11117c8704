"""What the fire task stores: a trained head, and the features of public images."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field

from fedfire.core.arrays import Matrix, Vector
from fedfire.core.errors import FedfireError
from fedfire.core.storage import Record, damaged, pack_tensors, read_tensors, write_atomically
from fedfire.model.backbones.backbone import BackboneInfo
from fedfire.model.heads.examples import FIRE, NO_FIRE, SMOKE, Examples
from fedfire.model.heads.head import Head
from fedfire.model.heads.two_stage_head import TwoStageHead

BACKBONE_FILE = "backbone.onnx"
REFERENCE_FILE = "reference.safetensors"
SEEDS_FILE = "seeds.safetensors"
CUTOUTS_FILE = "cutouts.safetensors"
START_FILE = "start.safetensors"


class _ExamplesHeader(Record):
    backbone: str


class _ModelHeader(Record):
    backbone: str | BackboneInfo  # The latter in a file of heads.
    threshold: float
    smoke_threshold: float | None = Field(None, exclude_if=lambda value: value is None)


@dataclass(frozen=True)
class Model:
    """A trained head. ``backbone`` is the fingerprint of the features that it expects."""

    head: Head | TwoStageHead
    weights: Vector
    backbone: str
    threshold: float
    smoke_threshold: float | None = None

    def pack(self) -> bytes:
        header = _ModelHeader(
            backbone=self.backbone, threshold=self.threshold, smoke_threshold=self.smoke_threshold
        )
        return pack_tensors(header, self.head.layout.split(self.weights))

    @classmethod
    def read(cls, path: Path) -> Self:
        header, tensors = read_tensors(path, _ModelHeader)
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
        if (first := tensors["hidden.weight"]).ndim != 2:
            raise damaged(origin, "its first layer is no matrix")
        head: Head | TwoStageHead = Head(first.shape[1], len(first))
        if "verifier.weight" in tensors:
            head = TwoStageHead(head.inputs, head.hidden, tensors["verifier.weight"].size // 2)
        if any(tensors[name].shape != shape for name, shape in head.layout.shapes.items()):
            raise damaged(origin, "its layers do not fit together")
        return cls(head, head.layout.join(tensors), backbone, threshold, smoke_threshold)


def write_examples(path: Path, examples: Examples, backbone: BackboneInfo) -> None:
    tensors = {"features": examples.features, "labels": examples.labels}
    header = _ExamplesHeader(backbone=backbone.fingerprint)
    write_atomically(path, pack_tensors(header, tensors))  # type: ignore[arg-type]


def read_examples(path: Path, backbone: BackboneInfo) -> Examples:
    header, tensors = read_tensors(path, _ExamplesHeader)
    if header.backbone != backbone.fingerprint:
        raise FedfireError(f"{path} is from another backbone; restore {path.parent}.")
    features, labels = tensors["features"], tensors["labels"]
    if not _are_examples(features, labels, backbone):
        raise damaged(path, "its features and labels do not fit together")
    return Examples(features, labels.astype(np.int64))


def _are_examples(features: Matrix, labels: Vector, backbone: BackboneInfo) -> bool:
    classes = (NO_FIRE, FIRE, SMOKE) if backbone.has_verifier else (NO_FIRE, FIRE)
    return (
        (features.dtype.name, features.ndim, labels.dtype.name) == ("float32", 3, "int64")
        and features.shape[1] > 0
        and (labels.shape, features.shape[2]) == (features.shape[:1], backbone.width)
        and bool(np.isin(labels, classes).all() and np.isfinite(features).all())
    )
