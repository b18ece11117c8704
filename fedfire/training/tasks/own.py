"""A researcher's ``TorchTask``, divided, trained and tested like the hybrid paper's tasks."""

from functools import cached_property
from pathlib import Path

from fedfire.core.errors import FedfireError
from fedfire.data.fetch.task_data import TaskData
from fedfire.model.heads.network import Network
from fedfire.training.pytorch import OWN_TASKS
from fedfire.training.tasks.research import ResearchTask


class OwnTask(ResearchTask):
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
