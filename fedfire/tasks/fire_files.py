"""What the fire task stores: a trained head, and the features of public images."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from fedfire.arrays import Matrix, Vector
from fedfire.errors import FedfireError
from fedfire.learning.examples import FIRE, NO_FIRE, Examples
from fedfire.learning.head import Head
from fedfire.storage import Record, damaged, pack_tensors, read_tensors, write_atomically
from fedfire.vision.backbone import BackboneInfo

BACKBONE_FILE = "backbone.onnx"
REFERENCE_FILE = "reference.safetensors"
SEEDS_FILE = "seeds.safetensors"


class _ExamplesHeader(Record):
    backbone: str


class _ModelHeader(Record):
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
        header = _ModelHeader(backbone=self.backbone, threshold=self.threshold)
        return pack_tensors(header, self.head.layout.split(self.weights))

    @classmethod
    def read(cls, path: Path) -> Self:
        header, tensors = read_tensors(path, _ModelHeader)
        hidden, inputs = tensors["hidden.weight"].shape
        head = Head(inputs, hidden)
        return cls(head, head.layout.join(tensors), header.backbone, header.threshold)


def write_examples(path: Path, examples: Examples, backbone: BackboneInfo) -> None:
    tensors = {"features": examples.features, "labels": examples.labels}
    header = _ExamplesHeader(backbone=backbone.fingerprint)
    write_atomically(path, pack_tensors(header, tensors))  # type: ignore[arg-type]


def read_examples(path: Path, backbone: BackboneInfo) -> Examples:
    header, tensors = read_tensors(path, _ExamplesHeader)
    if header.backbone != backbone.fingerprint:
        raise FedfireError(f"{path} is from another backbone; restore {path.parent}.")
    features, labels = tensors["features"], tensors["labels"]
    if not _are_examples(features, labels, backbone.width):
        raise damaged(path, "its features and labels do not fit together")
    return Examples(features, labels.astype(np.int64))


def _are_examples(features: Matrix, labels: Vector, width: int) -> bool:
    return (
        (features.dtype.name, features.ndim, labels.dtype.name) == ("float32", 3, "int64")
        and features.shape[1] > 0
        and (labels.shape, features.shape[2]) == (features.shape[:1], width)
        and bool(np.isin(labels, (NO_FIRE, FIRE)).all() and np.isfinite(features).all())
    )
