"""Divides a research task's examples among the nodes, the server and the test."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fedfire.core.arrays import Integers
from fedfire.core.determinism import stream
from fedfire.core.errors import FedfireError
from fedfire.data.fetch.research_data import TaskData
from fedfire.training.settings.experiment import Experiment

_MAX_VALIDATION_EXAMPLES = 1000
# Where these splits begin among a subject's windows of one activity.
_VALIDATION_FROM = 0.7
_TEST_FROM = 0.8


@dataclass(frozen=True)
class TaskDivision:
    """The rows of the data that each party holds.

    The server keeps ``validation``, and ``reference`` is a part of it.
    """

    training: list[Integers]
    validation: Integers
    reference: Integers
    test: Integers

    @classmethod
    def of(cls, data: TaskData, settings: Experiment) -> Self:
        split = _split_as_marked if "is_test" in data.arrays else _split_by_time
        training, validation, test = split(data)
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


def _split_as_marked(data: TaskData) -> tuple[Integers, Integers, Integers]:
    is_test = data.arrays["is_test"].astype(np.bool_)
    rest = stream("validation").permutation(np.flatnonzero(~is_test))
    held_out = min(_MAX_VALIDATION_EXAMPLES, len(rest) // 5)
    return rest[held_out:], rest[:held_out], np.flatnonzero(is_test)


def _split_by_time(data: TaskData) -> tuple[Integers, Integers, Integers]:
    """In order of time: neighbouring windows overlap, so a random split would flatter."""
    _, kinds = np.unique([data.arrays["subject"], data.labels], axis=1, return_inverse=True)
    splits = np.zeros(len(kinds), np.int64)  # 0 for training, 1 for validation, 2 for the test.
    for kind in np.unique(kinds):
        rows = np.flatnonzero(kinds == kind)
        splits[rows[round(_VALIDATION_FROM * len(rows)) :]] = 1
        splits[rows[round(_TEST_FROM * len(rows)) :]] = 2
    return np.flatnonzero(splits == 0), np.flatnonzero(splits == 1), np.flatnonzero(splits == 2)


def _owners(
    data: TaskData, rows: Integers, settings: Experiment, random: np.random.Generator
) -> Integers:
    """The number of the node that holds each of these rows."""
    if settings.partition == "iid":
        return np.arange(len(rows)) % settings.nodes
    if settings.partition == "source":
        return _owners_by_subject(data, rows, settings.nodes)
    return _owners_by_dirichlet(data, rows, settings, random)


def _owners_by_subject(data: TaskData, rows: Integers, nodes: int) -> Integers:
    if "subject" not in data.arrays:
        raise FedfireError("The partition source needs the array subject; add it to the data.")
    subjects, subject_numbers = np.unique(data.arrays["subject"][rows], return_inverse=True)
    if len(subjects) < nodes:
        raise FedfireError(f"{len(subjects)} subjects are too few for {nodes} nodes; use fewer.")
    return subject_numbers % nodes


def _owners_by_dirichlet(
    data: TaskData, rows: Integers, settings: Experiment, random: np.random.Generator
) -> Integers:
    """Each node draws its own mix of classes (Hsu, Qi and Brown, 2019)."""
    classes = len(data.task.classes)
    mixes = random.dirichlet(np.full(classes, settings.dirichlet_alpha), settings.nodes) + 1e-12
    owners = np.empty(len(rows), np.int64)
    for label in range(classes):
        members = np.flatnonzero(data.labels[rows] == label)
        positions = (np.arange(len(members)) + 0.5) / len(members)
        ends = mixes[:, label].cumsum() / mixes[:, label].sum()
        owners[members] = ends.searchsorted(positions)
    return owners
