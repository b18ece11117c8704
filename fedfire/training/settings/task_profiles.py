"""What each task makes of the settings: its defaults, its partitions, and which it does not use."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace

from fedfire.core import plugins
from fedfire.core.errors import FedfireError, unknown
from fedfire.data.vocabulary import PARTITIONS
from fedfire.model.heads.settings import SamplingSettings
from fedfire.training.settings.groups import FIELDS_BY_KEY, FIRE_TASK, ModelSettings, keys_of


@dataclass(frozen=True)
class TaskProfile:
    """A task as the settings know it, without importing it. All names are users' keys."""

    defaults: Mapping[str, object]
    partitions: Sequence[str]
    unused: Set[str]


_FIRE = TaskProfile(
    defaults={}, partitions=PARTITIONS, unused={"examples", "local-steps", "device"}
)

_ONLY_FOR_FIRE = {
    *keys_of(SamplingSettings),
    *(keys_of(ModelSettings) - {"hidden"}),
    *("preset", "fireless", "seed-images", "seed-examples", "composites", "fire-weight"),
    "patience",  # Other tasks report no validation to stop by.
}
_TORCH = TaskProfile(
    defaults={
        "nodes": 30,
        "partition": "dirichlet",
        "local-epochs": 1,
        "local-steps": 20,
        "batch-size": 100,
        "dropout": 0,
        "fire-weight": 1,
    },
    partitions=("dirichlet", "iid"),
    unused=_ONLY_FOR_FIRE | {"hidden", "dropout"},  # A torch module brings its own layers.
)
_HAR = TaskProfile(
    defaults={**_TORCH.defaults, "partition": "source", "hidden": 64},
    partitions=("dirichlet", "iid", "source"),
    unused=_ONLY_FOR_FIRE | {"device"},
)

BUILT_IN_TASKS = {FIRE_TASK: _FIRE, "har": _HAR, "fashion-mnist": _TORCH, "cifar-10": _TORCH}
PLUGIN_TASK = replace(_TORCH, partitions=("dirichlet", "iid", "source"))

# Every run stores these, whichever task it learnt.
_ALWAYS_STORED = {
    key
    for key, field in FIELDS_BY_KEY.items()
    if field.default is not None and field.exclude_if is None
}


def task_profile(task: str) -> TaskProfile:
    if plugins.is_dotted_path(task.partition(":")[0]):
        return PLUGIN_TASK
    if task not in BUILT_IN_TASKS:
        raise unknown("task", task, [*BUILT_IN_TASKS, *plugins.installed("tasks")])
    return BUILT_IN_TASKS[task]


def refuse_unused(given: Mapping[str, object]) -> None:
    """Refuse the settings that a user gives in vain. A whole copy of a run's settings passes."""
    task = str(given.get("task", FIRE_TASK))
    unused = task_profile(task).unused
    if given.keys() >= _ALWAYS_STORED:
        unused = unused - _ALWAYS_STORED

    refused = [key for key in given if key in unused]
    if refused:
        pronoun = "it" if len(refused) == 1 else "them"
        raise FedfireError(
            f"The task {task} does not use {', '.join(refused)}; leave {pronoun} out."
        )
