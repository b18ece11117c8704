"""What is trained, by name. Only the task that is used is imported."""

import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING

from fedfire.data.fetch.research_sets import RESEARCH_SETS

if TYPE_CHECKING:
    from fedfire.training.settings.experiment import Experiment
    from fedfire.training.tasks.base import Task

TASKS = {"fire": "fire:FireTask", **dict.fromkeys(RESEARCH_SETS, "research:ResearchTask")}


def task_class(name: str) -> "type[Task]":
    """Any other name is a ``TorchTask``'s, which this does not import."""
    entry = TASKS.get(name, "research:PluginTask")
    kind: type[Task] = pkgutil.resolve_name(f"{__name__}.{entry}")
    return kind


def create_task(
    settings: "Experiment", *, dataset: Path | None = None, folder: Path | None = None
) -> "Task":
    return task_class(settings.task)(settings, dataset, folder)
