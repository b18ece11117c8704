"""What every party to a federation shares before the first round."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from fedfire.arrays import Matrix, Vector
from fedfire.config import Experiment
from fedfire.errors import FedfireError
from fedfire.learning.examples import FIRE, NO_FIRE, Examples
from fedfire.learning.head import Head
from fedfire.learning.metrics import Rates
from fedfire.learning.sampling import Sampler
from fedfire.storage import Record, damaged, pack_tensors, read_tensors, write_atomically
from fedfire.tasks.base import DrawEpoch, Setup
from fedfire.vision.backbone import Backbone

BACKBONE_FILE = "backbone.onnx"
_REFERENCE_FILE = "reference.safetensors"
_SEEDS_FILE = "seeds.safetensors"
KIT_FILES = (BACKBONE_FILE, _REFERENCE_FILE, _SEEDS_FILE)


class _Header(Record):
    backbone: str


@dataclass(frozen=True)
class Kit(Setup):
    """``reference`` is for the defense; ``seeds`` are public, for sites that lack a class."""

    settings: Experiment
    backbone: Backbone
    reference: Examples
    seeds: Examples

    @cached_property
    def head(self) -> Head:
        return Head(self.backbone.info.width, self.settings.hidden)

    @property
    def fingerprint(self) -> str:
        return self.backbone.info.fingerprint

    def sampler(self, training: Examples) -> DrawEpoch:
        pools = [block.pool for block in self.backbone.info.blocks for _ in range(block.size)]
        return Sampler(training, self.seeds, pools, self.settings).epoch

    def rates(self, weights: Vector, validation: Examples) -> Rates:
        fire = self.head.probabilities(weights, validation.plain)[:, FIRE]
        return Rates.of(fire >= self.settings.threshold, validation.labels)

    def write(self, folder: Path) -> None:
        write_atomically(folder / BACKBONE_FILE, self.backbone.path.read_bytes())
        header = _Header(backbone=self.fingerprint)
        for name, examples in ((_REFERENCE_FILE, self.reference), (_SEEDS_FILE, self.seeds)):
            tensors = {"features": examples.features, "labels": examples.labels}
            write_atomically(folder / name, pack_tensors(header, tensors))  # type: ignore[arg-type]

    @classmethod
    def read(cls, folder: Path, settings: Experiment) -> "Kit":
        backbone = Backbone(folder / BACKBONE_FILE)

        def examples(name: str) -> Examples:
            header, tensors = read_tensors(folder / name, _Header)
            if header.backbone != backbone.info.fingerprint:
                raise FedfireError(f"{folder / name} is from another backbone; restore {folder}.")
            features, labels = tensors["features"], tensors["labels"]
            if not _are_examples(features, labels, backbone.info.width):
                raise damaged(folder / name, "its features and labels do not fit together")
            return Examples(features, labels.astype(np.int64))

        return cls(settings, backbone, examples(_REFERENCE_FILE), examples(_SEEDS_FILE))


def _are_examples(features: Matrix, labels: Vector, width: int) -> bool:
    return (
        (features.dtype.name, features.ndim, labels.dtype.name) == ("float32", 3, "int64")
        and features.shape[1] > 0
        and (labels.shape, features.shape[2]) == (features.shape[:1], width)
        and bool(np.isin(labels, (NO_FIRE, FIRE)).all() and np.isfinite(features).all())
    )
