"""Tasks whose whole network is trained with torch: the hybrid paper's, and a researcher's own."""

from typing import TYPE_CHECKING

from fedfire.core.registry import Registry

if TYPE_CHECKING:
    from fedfire.training.pytorch.task import TorchTask

OWN_TASKS: "Registry[TorchTask]" = Registry(
    "task", __name__, {}, base="task:TorchTask", group="tasks"
)
