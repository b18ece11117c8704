"""The head that is trained on frozen features, local training, and metrics."""

from typing import TYPE_CHECKING

from fedfire.registry import Registry

if TYPE_CHECKING:
    from fedfire.learning.torch_task import TorchTask

OWN_TASKS: "Registry[TorchTask]" = Registry(
    "task", __name__, {}, base="torch_task:TorchTask", group="tasks"
)
