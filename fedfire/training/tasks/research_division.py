"""Divides a research task's examples among the nodes, the server and the test."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fedfire.core.arrays import Integers
from fedfire.core.determinism import stream
from fedfire.core.errors import FedfireError
from fedfire.data.fetch.task_data import TaskData
from fedfire.training.settings.experiment import Experiment

_VALIDATION_IMAGES = 1000
_VALIDATION_FROM, _TEST_FROM = 0.7, 0.8  # Of a subject's windows of one activity, in order.


@dataclass(frozen=True)
class TaskDivision:
    """Rows of the data. The server keeps ``validation``, and ``reference`` is a part of it."""

    training: list[Integers]
    validation: Integers
    reference: Integers
    test: Integers

    @classmethod
    def of(cls, data: TaskData, settings: Experiment) -> Self:
        training, validation, test = (_marked if "is_test" in data.arrays else _windows)(data)
        random = stream(settings.seed, "deal")
        training = random.permutation(training)[: settings.examples]
        if len(training) < settings.nodes or not len(validation) or not len(test):
            raise FedfireError(
                f"There are {len(training)} examples for {settings.nodes} nodes, {len(validation)} "
                f"for validation and {len(test)} for the test; each needs at least one."
            )
        owners = _owners(data, training, settings, random)
        reference = stream(settings.seed, "reference").permutation(validation)
        return cls(
            [training[owners == node] for node in range(settings.nodes)],
            validation,
            reference[: settings.reference_size],
            test,
        )


def _marked(data: TaskData) -> tuple[Integers, Integers, Integers]:
    is_test = data.arrays["is_test"].astype(np.bool_)
    rest = stream("validation").permutation(np.flatnonzero(~is_test))
    held = min(_VALIDATION_IMAGES, len(rest) // 5)
    return rest[held:], rest[:held], np.flatnonzero(is_test)


def _windows(data: TaskData) -> tuple[Integers, Integers, Integers]:
    """In order of time: neighbouring windows overlap, so a random split would flatter."""
    _, kinds = np.unique([data.arrays["subject"], data.labels], axis=1, return_inverse=True)
    splits = np.zeros(len(kinds), np.int64)
    for kind in np.unique(kinds):
        rows = np.flatnonzero(kinds == kind)
        for start in (_VALIDATION_FROM, _TEST_FROM):
            splits[rows[round(start * len(rows)) :]] += 1
    return np.flatnonzero(splits == 0), np.flatnonzero(splits == 1), np.flatnonzero(splits == 2)


def _owners(
    data: TaskData, rows: Integers, settings: Experiment, random: np.random.Generator
) -> Integers:
    nodes = settings.nodes
    if settings.partition == "iid":
        return np.arange(len(rows)) % nodes
    if settings.partition == "source":
        if "subject" not in data.arrays:
            raise FedfireError("The partition source needs the array subject; add it to the data.")
        subjects, owners = np.unique(data.arrays["subject"][rows], return_inverse=True)
        if len(subjects) < nodes:
            raise FedfireError(
                f"{len(subjects)} subjects are too few for {nodes} nodes; use fewer."
            )
        return owners % nodes
    # Each node draws its own mix of classes (Hsu, Qi and Brown, 2019).
    classes = len(data.task.classes)
    mixes = random.dirichlet(np.full(classes, settings.dirichlet_alpha), nodes) + 1e-12
    owners = np.empty(len(rows), np.int64)
    for label in range(classes):
        own = np.flatnonzero(data.labels[rows] == label)
        ends = mixes[:, label].cumsum() / mixes[:, label].sum()
        owners[own] = ends.searchsorted((np.arange(len(own)) + 0.5) / len(own))
    return owners
