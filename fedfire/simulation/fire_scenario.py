"""The fire task in a simulation."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from fedfire.config import Experiment
from fedfire.data.manifest import Entry, Manifest, read_manifest
from fedfire.data.prepare import catalogue
from fedfire.learning.examples import Examples
from fedfire.rounds.client import examples_of
from fedfire.rounds.state import State
from fedfire.runs.folder import RunConfig, RunFolder
from fedfire.runs.results import Summary
from fedfire.runs.summary import finish
from fedfire.tasks.fire import Kit
from fedfire.tasks.fire_division import Division
from fedfire.vision.catalogue import obtain_backbone


class FireScenario:
    def __init__(self, dataset: Path, settings: Experiment) -> None:
        self._manifest = manifest = read_manifest(dataset)
        self._division = Division.of(manifest, settings)
        public = settings.seed_images
        self._seeds = _public_seeds(public, manifest) if public else self._division.seeds
        self._backbone = obtain_backbone(settings.backbone, settings.pooling, settings.weights)
        digests = "".join([manifest.digest(), *(entry.sha256 for entry in self._seeds)])
        self.config = RunConfig(
            settings=settings,
            dataset=dataset.absolute(),
            images=hashlib.sha256(digests.encode()).hexdigest(),
            backbone=self._backbone.info.fingerprint,
        )

    def prepare(self, folder: Path) -> Kit:
        division, backbone = self._division, self._backbone
        # Once for all the nodes: on every core, under one progress bar, and before any time limit.
        altered = bool(self.config.settings.altered_views)
        examples_of([e for own in division.training for e in own], backbone, altered=altered)
        examples_of([e for own in division.validation for e in own], backbone)
        self._kit.write(folder)
        return self._kit

    def pooled(self, nodes: Sequence[int]) -> Examples:
        entries = [entry for node in nodes for entry in self._division.training[node]]
        return examples_of(entries, self._backbone)

    def finish(self, folder: RunFolder, state: State, attackers: list[str]) -> Summary:
        return finish(folder, self._kit, state, self._manifest, attackers)

    @cached_property
    def _kit(self) -> Kit:
        settings, backbone = self.config.settings, self._backbone
        seeds = examples_of(self._seeds, backbone, altered=bool(settings.altered_views))
        return Kit(settings, backbone, examples_of(self._division.reference, backbone), seeds)


class FireHoldings:
    """The nodes' view, from the run's folder."""

    def __init__(self, folder: Path, config: RunConfig) -> None:
        self.kit = Kit.read(folder, config.settings)
        self._division = Division.of(read_manifest(config.dataset), config.settings)

    def training(self, node: int) -> Examples:
        altered = bool(self.kit.settings.altered_views)
        return examples_of(self._division.training[node], self.kit.backbone, altered=altered)

    def validation(self, node: int) -> Examples:
        return examples_of(self._division.validation[node], self.kit.backbone)


def _public_seeds(folder: Path, manifest: Manifest) -> list[Entry]:
    held_out = {entry.sha256 for entry in manifest.split("validation") + manifest.split("test")}
    seeds = (entry for entry in catalogue([folder]).images if entry.sha256 not in held_out)
    return sorted(seeds, key=lambda entry: entry.sha256)
