"""Divides a data set among a simulation's nodes, its reference set and its public seeds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fedfire.core.determinism import stream
from fedfire.core.errors import FedfireError
from fedfire.data.dataset.manifest import Entry, Manifest, class_numbers
from fedfire.data.dataset.partitions import Kinds, deal, plan_shares, without_fires
from fedfire.data.vocabulary import LABELS_WITH_SMOKE
from fedfire.model.heads.sampling import lacks_a_class
from fedfire.training.settings.experiment import Experiment

_USUAL_REFERENCE_SIZE = 100


@dataclass(frozen=True)
class Division:
    """The place of each image of a simulation. No image is in two.

    ``training`` and ``validation`` have a list for each node.
    """

    training: list[list[Entry]]
    validation: list[list[Entry]]
    reference: list[Entry]
    seeds: list[Entry]

    @classmethod
    def of(cls, manifest: Manifest, settings: Experiment) -> Self:
        training = manifest.split("train", settings.recipe.labels)
        validation = manifest.split("validation", settings.recipe.labels)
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
        held_back, validation = set_aside(validation, size, stream(settings.seed, "reference"))
        reference = held_back[: settings.reference_size]

        node_training, node_validation = _deal(training, validation, settings)
        classes = len({entry.label for entry in training})
        needs_seeds = any(
            lacks_a_class(class_numbers(images), 0, classes) for images in node_training if images
        )
        seeds: list[Entry] = []
        if needs_seeds and not settings.seed_images:
            random = stream(settings.seed, "seeds")
            seeds, training = set_aside(training, settings.seed_examples, random)
            node_training, node_validation = _deal(training, validation, settings)
        return cls(node_training, node_validation, reference, seeds)


def by_content(entries: Iterable[Entry]) -> list[Entry]:
    """In an order that no name or path can change."""
    return sorted(entries, key=lambda entry: entry.sha256)


def set_aside(
    entries: Sequence[Entry], count: int, random: np.random.Generator
) -> tuple[list[Entry], list[Entry]]:
    """A sample whose classes alternate, of at most half of the rarer class; and the rest."""
    ordered = by_content(entries)
    shuffled = [ordered[index] for index in random.permutation(len(ordered))]
    no_fires = [entry for entry in shuffled if entry.label == "no_fire"]
    fires = [entry for entry in shuffled if entry.label == "fire"]
    smoke = [entry for entry in shuffled if entry.label == "smoke"]

    sample = []
    for turn in range(min(len(no_fires), len(fires)) // 2):
        sample += [no_fires[turn], fires[turn]]
        if turn < len(smoke) // 2:
            sample.append(smoke[turn])
    sample = sample[:count]

    taken = {entry.sha256 for entry in sample}
    return sample, [entry for entry in ordered if entry.sha256 not in taken]


def _deal(
    training: Sequence[Entry], validation: Sequence[Entry], settings: Experiment
) -> tuple[list[list[Entry]], list[list[Entry]]]:
    """Each node's training images, and its validation images of the same mix."""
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

    def deal_split(entries: Sequence[Entry], split: str) -> list[list[Entry]]:
        ordered = by_content(entries)
        hands = deal(_kinds(ordered), shares, settings.nodes, stream(settings.seed, "deal", split))
        return [[ordered[index] for index in hand] for hand in hands]

    return deal_split(training, "train"), deal_split(validation, "validation")


def _kinds(entries: Sequence[Entry]) -> Kinds:
    return [(entry.source, LABELS_WITH_SMOKE.index(entry.label)) for entry in entries]
