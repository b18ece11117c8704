"""A research task in a simulation: the whole network is trained, and the last model is tested."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from fedfire.arrays import Integers, Vector
from fedfire.config import Experiment
from fedfire.data.research_sets import TASKS
from fedfire.data.task_data import TaskData
from fedfire.determinism import one_thread
from fedfire.learning.examples import Examples
from fedfire.learning.head import Head
from fedfire.learning.network import Network
from fedfire.learning.training import Epoch
from fedfire.rounds.state import State
from fedfire.runs.folder import RunConfig, RunFolder
from fedfire.runs.results import Summary
from fedfire.runs.summary import summarise
from fedfire.storage import Record, pack_tensors
from fedfire.tasks.base import DrawEpoch, Setup
from fedfire.tasks.research_division import TaskDivision


class _ModelHeader(Record):
    task: str


@dataclass(frozen=True)
class TaskKit(Setup):
    settings: Experiment
    reference: Examples
    validation: Examples

    @cached_property
    def head(self) -> Network:
        task = TASKS[self.settings.task]
        if not task.has_images:
            return Head(task.shape[0], self.settings.hidden, len(task.classes))
        from fedfire.learning.torch_network import TorchNetwork

        return TorchNetwork(task.network, len(task.classes))

    @property
    def fingerprint(self) -> str:
        return self.settings.task

    def sampler(self, training: Examples) -> DrawEpoch:
        steps = self.settings.local_steps
        count = steps * self.settings.batch_size if steps else len(training)

        def epoch(random: np.random.Generator) -> Epoch:
            passes = [random.permutation(len(training)) for _ in range(0, count, len(training))]
            rows = np.concatenate(passes)[:count]
            return training.plain[rows], training.labels[rows]

        return epoch

    def accuracy(self, weights: Vector) -> float:
        return float(np.mean(self.answers(weights, self.validation) == self.validation.labels))

    def answers(self, weights: Vector, examples: Examples) -> Integers:
        with one_thread(), np.errstate(all="ignore"):
            return np.asarray(self.head.probabilities(weights, examples.plain).argmax(axis=1))


class TaskScenario:
    """The server's view and the nodes' alike, since there are no features to hand out."""

    def __init__(self, dataset: Path, settings: Experiment) -> None:
        self._dataset, self._data = dataset, TaskData.read(settings.task, dataset)
        self._division = division = TaskDivision.of(self._data, settings)
        self.kit = TaskKit(
            settings, *map(self._examples, (division.reference, division.validation))
        )

    @cached_property
    def config(self) -> RunConfig:
        return RunConfig(
            settings=self.kit.settings,
            dataset=self._dataset.absolute(),
            images=self._data.digest(),
            backbone=self.kit.fingerprint,
        )

    def prepare(self, folder: Path) -> TaskKit:
        return self.kit

    def training(self, node: int) -> Examples:
        return self.pooled([node])

    def validation(self, node: int) -> Examples:
        return self._examples(np.arange(0))

    def pooled(self, nodes: Sequence[int]) -> Examples:
        return self._examples(np.concatenate([self._division.training[node] for node in nodes]))

    def finish(self, folder: RunFolder, state: State, attackers: list[str]) -> Summary:
        kit, test = self.kit, self._examples(self._division.test)
        confusion = np.zeros((kit.head.classes,) * 2, np.int64)
        np.add.at(confusion, (test.labels, kit.answers(state.weights, test)), 1)
        header = _ModelHeader(task=kit.settings.task)
        model = pack_tensors(header, kit.head.layout.split(state.weights))
        summary = summarise(folder, state, model, attackers, self._data.task.network).model_copy(
            update={
                "accuracy": confusion.trace().item() / len(test),
                "confusion": confusion.tolist(),
            }
        )
        folder.finish(model, summary)
        return summary

    def _examples(self, rows: Integers) -> Examples:
        return Examples(self._data.features(rows)[:, None], self._data.labels[rows])
