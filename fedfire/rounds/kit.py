"""What every party to a federation shares before the first round."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from fedfire.compression import CODECS
from fedfire.compression.codec import Codec
from fedfire.config import Experiment
from fedfire.defenses.chain import create_defense
from fedfire.determinism import stream
from fedfire.errors import FedfireError
from fedfire.learning.examples import Examples
from fedfire.learning.head import Head
from fedfire.rounds.aggregator import Aggregator, Probe
from fedfire.rounds.optimizer import ServerOptimizer
from fedfire.rounds.state import State
from fedfire.storage import Record, pack_tensors, read_tensors, write_atomically
from fedfire.vision.backbone import Backbone

BACKBONE_FILE = "backbone.onnx"
_REFERENCE_FILE = "reference.safetensors"
_SEEDS_FILE = "seeds.safetensors"
KIT_FILES = (BACKBONE_FILE, _REFERENCE_FILE, _SEEDS_FILE)


class _Header(Record):
    backbone: str


@dataclass(frozen=True)
class Kit:
    """``reference`` is for the defense; ``seeds`` are public, for sites that lack a class."""

    settings: Experiment
    backbone: Backbone
    reference: Examples
    seeds: Examples

    @cached_property
    def head(self) -> Head:
        return Head(self.backbone.info.width, self.settings.hidden)

    @cached_property
    def codec(self) -> Codec:
        return CODECS.create(self.settings.compression)

    @cached_property
    def aggregator(self) -> Aggregator:
        settings = self.settings
        return Aggregator(
            create_defense(settings.defense),
            settings.seed,
            self.probe(self.reference) if self.reference else None,
            ServerOptimizer(settings.server_learning_rate, settings.algorithm == "fedadam"),
            settings.nodes,
        )

    def initial_state(self) -> State:
        return State.initial(self.head.initial_weights(stream(self.settings.seed, "weights")))

    def probe(self, examples: Examples) -> Probe:
        features = np.ascontiguousarray(examples.plain)
        return Probe(examples.labels, lambda weights: self.head.probabilities(weights, features))

    def write(self, folder: Path) -> None:
        write_atomically(folder / BACKBONE_FILE, self.backbone.path.read_bytes())
        header = _Header(backbone=self.backbone.info.fingerprint)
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
            return Examples(tensors["features"], tensors["labels"].astype(np.int64))

        return cls(settings, backbone, examples(_REFERENCE_FILE), examples(_SEEDS_FILE))
