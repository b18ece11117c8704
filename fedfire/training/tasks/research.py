"""The hybrid paper's tasks, and a researcher's own."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from fedfire.core.arrays import Integers, Vector
from fedfire.core.determinism import one_thread
from fedfire.core.errors import FedfireError
from fedfire.core.storage import Record, pack_tensors
from fedfire.data.fetch.research_data import TaskData, download_folder
from fedfire.data.fetch.research_sets import RESEARCH_SETS
from fedfire.model.heads.examples import Examples
from fedfire.model.heads.head import Head
from fedfire.model.heads.network import Network
from fedfire.model.heads.training import Epoch, LocalResult
from fedfire.training.pytorch import OWN_TASKS
from fedfire.training.settings.experiment import Experiment
from fedfire.training.tasks.base import DrawEpoch, LocalData, Performance, Task
from fedfire.training.tasks.research_division import TaskDivision

if TYPE_CHECKING:
    from fedfire.training.pytorch.network import TorchNetwork


class _ModelHeader(Record):
    """The record in the file of a research task's model."""

    task: str


class ResearchTask(Task):
    """A classification task whose whole network is trained, and whose last model is tested."""

    @cached_property
    def network(self) -> Network:
        data = RESEARCH_SETS[self.settings.task]
        if not data.has_images:
            return Head(data.shape[0], self.settings.hidden, len(data.classes))

        from fedfire.training.pytorch.architectures import ARCHITECTURES
        from fedfire.training.pytorch.network import TorchNetwork

        build = partial(ARCHITECTURES[data.network], len(data.classes))
        return TorchNetwork(build, len(data.classes), device=self.settings.device)

    @property
    def architecture(self) -> str:
        return RESEARCH_SETS[self.settings.task].network

    @property
    def fingerprint(self) -> str:
        return self.settings.task

    def pack_model(self, weights: Vector) -> bytes:
        header = _ModelHeader(task=self.settings.task)
        if self._torch:
            return pack_tensors(header, self._torch.state(weights))
        return pack_tensors(header, self.network.layout.split(weights))

    @classmethod
    def demo(cls, settings: Experiment) -> tuple[Path, Experiment]:
        return download_folder(settings.task), settings

    @classmethod
    def locate(cls, name: str, dataset: Path | None) -> tuple[Path, str]:
        path = dataset or download_folder(name)
        return path.absolute(), cls._read(name, path).digest()

    @cached_property
    def digest(self) -> str:
        # Either may find a mistake, which is then refused before a run's folder is made.
        _ = self._division
        _ = self.network
        return self._data.digest()

    @cached_property
    def reference(self) -> Examples:
        return self._examples(self._division.reference)

    def partition(self, node: int) -> LocalData:
        return LocalData(training=self.pooled([node]), validation=self._examples(np.arange(0)))

    def pooled(self, nodes: Sequence[int]) -> Examples:
        return self._examples(np.concatenate([self._division.training[node] for node in nodes]))

    def sampler(self, training: Examples) -> DrawEpoch:
        steps = self.settings.local_steps
        count = steps * self.settings.batch_size if steps else len(training)

        def epoch(random: np.random.Generator) -> Epoch:
            passes = [random.permutation(len(training)) for _ in range(0, count, len(training))]
            rows = np.concatenate(passes)[:count]
            return training.plain[rows], training.labels[rows]

        return epoch

    def reference_sampler(self) -> DrawEpoch:
        return self.sampler(self.reference)

    def train(
        self, start: Vector, draw_epoch: Callable[[], Epoch], random: np.random.Generator
    ) -> LocalResult:
        if self._torch and self.settings.algorithm != "gradient":
            return self._torch.train(start, draw_epoch, self.settings, random)
        return super().train(start, draw_epoch, random)

    def accuracy(self, weights: Vector) -> float:
        answers = self._answers(weights, self._validation)
        return float(np.mean(answers == self._validation.labels))

    def test(self, weights: Vector) -> Performance:
        test = self._examples(self._division.test)
        confusion = np.zeros((self.network.classes, self.network.classes), np.int64)
        np.add.at(confusion, (test.labels, self._answers(weights, test)), 1)
        accuracy = confusion.trace().item() / len(test)
        return Performance(accuracy=accuracy, confusion=confusion.tolist())

    @staticmethod
    def _read(name: str, path: Path) -> TaskData:
        return TaskData.read(name, path)

    @property
    def _torch(self) -> "TorchNetwork | None":
        return cast("TorchNetwork", self.network) if self.settings.uses_torch else None

    def _answers(self, weights: Vector, examples: Examples) -> Integers:
        with one_thread(), np.errstate(all="ignore"):
            return np.asarray(self.network.probabilities(weights, examples.plain).argmax(axis=1))

    def _examples(self, rows: Integers) -> Examples:
        return Examples(self._data.features(rows)[:, None], self._data.labels[rows])

    @cached_property
    def _validation(self) -> Examples:
        return self._examples(self._division.validation)

    @cached_property
    def _data(self) -> TaskData:
        if not self.dataset:
            raise self.only_simulated()
        return self._read(self.settings.task, self.dataset)

    @cached_property
    def _division(self) -> TaskDivision:
        return TaskDivision.of(self._data, self.settings)


class PluginTask(ResearchTask):
    """A researcher's ``TorchTask``, divided, trained and tested like the hybrid paper's tasks."""

    @cached_property
    def network(self) -> Network:
        from fedfire.training.pytorch.network import TorchNetwork

        data = self._data
        network = TorchNetwork(
            OWN_TASKS.create(self.settings.task).model,
            len(data.task.classes),
            shape=data.task.shape,
            takes_integers=data.holds_indices,
            calibration=self._validation.plain,
            device=self.settings.device,
        )
        if not network.layout.size:
            raise FedfireError(f"The model of {self.architecture} has no parameter to train.")
        return network

    @property
    def architecture(self) -> str:
        return self.settings.task

    @staticmethod
    def _read(name: str, path: Path) -> TaskData:
        return TaskData.of_own_task(name, OWN_TASKS.create(name).arrays(path))
