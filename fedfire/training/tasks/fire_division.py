"""Divides a data set among a simulation's nodes, its reference set and its public seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Self

import numpy as np

from fedfire.core.determinism import stream
from fedfire.core.errors import FedfireError
from fedfire.data.dataset.manifest import Entry, Manifest, class_numbers
from fedfire.data.dataset.partitions import Kinds, deal, plan_shares, without_fires
from fedfire.data.vocabulary import LABELS, LABELS_WITH_SMOKE, SPLITS
from fedfire.model.heads.sampling import lacks_a_class
from fedfire.training.settings.experiment import Experiment

_USUAL_REFERENCE_SIZE = 100


@dataclass(frozen=True)
class Division:
    """No image is in two places. ``training`` and ``validation`` have a list for each node."""

    training: list[list[Entry]]
    validation: list[list[Entry]]
    reference: list[Entry]
    seeds: list[Entry]

    @classmethod
    def of(cls, manifest: Manifest, settings: Experiment) -> Self:
        training, validation = (manifest.split(name, settings.labels) for name in SPLITS[:2])
        if len(training) < settings.nodes or lacks_a_class(class_numbers(training)):
            fires = sum(entry.label == "fire" for entry in training)
            raise FedfireError(
                f"The training split has {len(training)} images, {fires} "
                f"with fire; {settings.nodes} nodes need at least one each, and both classes. "
                "For a site without fires, add --from starter."
            )
        # Always as many, so that runs with smaller reference sets validate on the same images.
        size = max(settings.reference_size, _USUAL_REFERENCE_SIZE)
        if settings.seed_images and manifest.has_composites:
            size = 0  # The public images give the reference set.
        held, validation = set_aside(validation, size, stream(settings.seed, "reference"))
        reference = held[: settings.reference_size]
        dealt = _deal(training, validation, settings)
        seeds: list[Entry] = []
        classes = len({entry.label for entry in training})
        needy = any(lacks_a_class(class_numbers(own), 0, classes) for own in dealt[0] if own)
        if needy and not settings.seed_images:
            random = stream(settings.seed, "seeds")
            seeds, training = set_aside(training, settings.seed_examples, random)
            dealt = _deal(training, validation, settings)
        return cls(*dealt, reference, seeds)


def set_aside(
    entries: Sequence[Entry], count: int, random: np.random.Generator
) -> tuple[list[Entry], list[Entry]]:
    """A sample whose classes alternate, of at most half of the rarer class; and the rest."""
    ordered = sorted(entries, key=lambda entry: entry.sha256)
    shuffled = [ordered[index] for index in random.permutation(len(ordered))]
    classes = [[entry for entry in shuffled if entry.label == label] for label in LABELS]
    pairs = list(zip(*classes, strict=False))
    smoke = [entry for entry in shuffled if entry.label == "smoke"]
    turns = zip_longest(pairs[: len(pairs) // 2], smoke[: min(len(smoke), len(pairs)) // 2])
    sample = [entry for pair, third in turns for entry in (*pair, third) if entry][:count]
    taken = {entry.sha256 for entry in sample}
    return sample, [entry for entry in ordered if entry.sha256 not in taken]


def _deal(
    training: Sequence[Entry], validation: Sequence[Entry], settings: Experiment
) -> tuple[list[list[Entry]], list[list[Entry]]]:
    shares = plan_shares(
        _kinds(training),
        settings.partition,
        settings.nodes,
        settings.seed,
        settings.dirichlet_alpha,
    )
    shares = without_fires(
        shares, _kinds([*training, *validation]), settings.nodes, settings.fireless
    )

    def dealt(entries: Sequence[Entry], split: str) -> list[list[Entry]]:
        ordered = sorted(entries, key=lambda entry: entry.sha256)
        hands = deal(_kinds(ordered), shares, settings.nodes, stream(settings.seed, "deal", split))
        return [[ordered[index] for index in hand] for hand in hands]

    return dealt(training, "train"), dealt(validation, "validation")


def _kinds(entries: Sequence[Entry]) -> Kinds:
    return [(entry.source, LABELS_WITH_SMOKE.index(entry.label)) for entry in entries]
