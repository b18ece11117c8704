"""One model of an experiment, which flags, TOML files and Flower's run config all fill."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self, TypeVar

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from fedfire.attacks.plan import AttackPlan
from fedfire.compression import CODECS
from fedfire.core import plugins
from fedfire.core.errors import FedfireError, first_problem, unknown
from fedfire.core.toml_config import plain_key, read_toml
from fedfire.data.fetch.research_sets import RESEARCH_SETS
from fedfire.data.vocabulary import LABELS, LABELS_WITH_SMOKE, PARTITIONS, Label
from fedfire.defenses.chain import create_defense, rule_of
from fedfire.model.backbones.names import BACKBONES, DEFAULT_BACKBONE, STARTER, TWO_STAGE_BACKBONE
from fedfire.model.heads.settings import SamplingSettings, TrainingSettings
from fedfire.privacy.accounting import DELTA, ROUNDS, Budget, budget
from fedfire.training.pytorch import OWN_TASKS
from fedfire.training.settings.specs import REGISTRIES, dotted_paths, spelt_out

Choice = TypeVar("Choice")

_PRESETS: dict[str, dict[str, object]] = {
    "default": {},
    "paper": {
        "pooling": "average",
        "hidden": 256,
        "altered-views": 0,
        "collages": 0,
        "balance": False,
        "defense": "fedavg",
    },
    "two-stage": {
        "backbone": TWO_STAGE_BACKBONE,
        "threshold": 0.5,
        "altered-views": 0.5,
        "fire-weight": 1,
    },
}
_ALGORITHMS: dict[str, dict[str, object]] = {
    "fedavg": {},
    "fedprox": {"proximal": 0.01},
    "fedadam": {"server-learning-rate": 0.003},
    "gradient": {"server-learning-rate": 0.03},
    "centralized": {"nodes": 1},
}
_RESEARCH: dict[str, object] = {
    "nodes": 30,
    "partition": "dirichlet",
    "local-epochs": 1,
    "local-steps": 20,
    "batch-size": 100,
    "dropout": 0,
    "fire-weight": 1,
}


class _TaskOptions(NamedTuple):
    defaults: Mapping[str, object]
    partitions: Collection[str]
    unused: Collection[str] = ()


_DEFAULT_TASK = "fire"
_TASKS = {
    _DEFAULT_TASK: _TaskOptions({}, PARTITIONS, ("examples", "local_steps")),
    **dict.fromkeys(RESEARCH_SETS, _TaskOptions(_RESEARCH, ("dirichlet", "iid"))),
    "har": _TaskOptions(
        _RESEARCH | {"partition": "source", "hidden": 64}, ("dirichlet", "iid", "source")
    ),
}
_OWN_TASK = _TaskOptions(_RESEARCH, ("dirichlet", "iid", "source"))
_SMOKE_THRESHOLD = 0.5
_PAPERS_ATTACKER = 3
_PATHS = ("weights", "seed-images", "from")
PATH_FIELDS = {"weights", "seed_images", "start"}


def _epsilons(given: object) -> object:
    each = given if isinstance(given, list | tuple) else str(given).split(",")
    values = [None if str(own).strip().lower() == "none" else own for own in each]
    return values if any(own is not None for own in values) else ()


class Experiment(TrainingSettings, SamplingSettings):
    """Every setting of a run. Make one with ``experiment``, which applies the presets."""

    task: str = _DEFAULT_TASK
    preset: str = "default"
    seed: int = 0
    nodes: int = Field(5, ge=1, le=1000)
    rounds: int | None = Field(None, ge=1)
    max_rounds: int = Field(50, ge=1)
    patience: int = Field(10, ge=1)
    rotate: bool = False
    participation: Literal["one", "majority", "quorum"] = "one"
    timeout: float = Field(600, gt=0)

    partition: str = "iid"
    dirichlet_alpha: float = Field(0.5, gt=0)
    examples: int | None = Field(None, ge=1)
    fireless: int = Field(0, ge=0)
    seed_images: Path | None = None
    seed_examples: int = Field(200, ge=0)
    composites: bool = Field(False, exclude_if=lambda is_on: not is_on)

    # A file of heads or a run's model, once `resolve_settings` has found it.
    start: Path | None = Field(None, alias="from", exclude_if=lambda value: value is None)
    backbone: str = DEFAULT_BACKBONE
    weights: Path | None = None
    pooling: Literal["average", "pyramid"] = "pyramid"
    hidden: int = Field(128, ge=1, le=4096)
    threshold: float = Field(0.4, gt=0, lt=1)
    # Left out where it does not apply, so that other recipes' settings are stored as ever.
    smoke_threshold: float | None = Field(None, gt=0, lt=1, exclude_if=lambda value: value is None)

    local_steps: int | None = Field(None, ge=1)
    device: str = Field("auto", exclude_if=lambda name: name == "auto")
    client_momentum: float = Field(0, ge=0, lt=1)

    # Only of a simulation, for all its honest nodes or for each. A real site sets its own.
    epsilon: Annotated[tuple[float | None, ...], BeforeValidator(_epsilons)] = Field(
        (), exclude_if=lambda each: not each
    )
    delta: float = Field(DELTA, exclude_if=lambda delta: delta == DELTA)

    compression: str = "float32"
    defense: str = "evidence"
    reference_size: int = Field(100, ge=0)
    attack: str | None = None
    attackers: int = Field(0, ge=0)
    attack_from: int = Field(1, ge=1)

    @property
    def attack_plan(self) -> AttackPlan:
        return AttackPlan.parse(self.attack, self.attack_from)

    @property
    def is_two_stage(self) -> bool:
        return self.backbone == TWO_STAGE_BACKBONE

    @property
    def labels(self) -> tuple[Label, ...]:
        """Those that the recipe learns. Images with others are left out."""
        return LABELS_WITH_SMOKE if self.is_two_stage else LABELS

    @property
    def node_names(self) -> list[str]:
        """Of a simulation's clients."""
        return [f"node-{number}" for number in range(self.nodes)]

    @property
    def attacker_names(self) -> list[str]:
        first = min(_PAPERS_ATTACKER, self.nodes - self.attackers)
        return self.node_names[first : first + self.attackers]

    @property
    def uses_torch(self) -> bool:
        if self.task in RESEARCH_SETS:
            return RESEARCH_SETS[self.task].has_images
        return self.task != _DEFAULT_TASK

    @property
    def plugins(self) -> list[str]:
        """The dotted paths of the classes from outside fedfire."""
        return [path for _, path in dotted_paths(vars(self))]

    def load_plugins(self) -> None:
        """Imports and checks them, or says that one is not allowed here."""
        self._check_classes({key for key, _ in dotted_paths(vars(self))})

    def budget_of(self, node: int) -> Budget | None:
        """Of a simulation's client, which spends it on the run's rounds."""
        if not self.epsilon or (epsilon := self.epsilon[node % len(self.epsilon)]) is None:
            return None
        return budget(epsilon, self.delta, self.rounds or self.max_rounds)

    def refuse_what_sites_decide(self) -> None:
        """For settings that real nodes are sent."""
        if self.attack:
            raise FedfireError(
                "A federation's settings hold no attack; give one node --attack instead."
            )
        if self.epsilon or self.delta != DELTA:
            raise FedfireError(
                "Each site sets its own privacy budget; give its `fedfire node` --epsilon instead."
            )

    def without_paths(self) -> Self:
        """For other machines, which are sent the files."""
        return self.model_copy(update=dict.fromkeys(PATH_FIELDS))

    @model_validator(mode="after")
    def _check(self) -> Self:
        _choose("partition", self.partition, dict.fromkeys(PARTITIONS))
        _choose("backbone", self.backbone, BACKBONES)
        # Whether settings are valid depends on nothing that is installed, and imports nothing.
        self._check_classes(REGISTRIES.keys() - dict(dotted_paths(vars(self))))
        if bool(self.attack) != bool(self.attackers):
            raise ValueError("an attack needs attackers, and attackers need an attack")
        for name, count in (("attackers", self.attackers), ("fireless", self.fireless)):
            if count >= self.nodes:
                raise ValueError(f"{name} must be fewer than the {self.nodes} nodes")
        if self.algorithm == "centralized" and self.nodes != 1:
            raise ValueError("the centralized algorithm has exactly one node")
        if self.is_two_stage != bool(self.smoke_threshold):
            raise ValueError("smoke-threshold belongs to the two-stage preset, which knows smoke")
        if self.is_two_stage and self.pooling != "pyramid":
            raise ValueError(f"{TWO_STAGE_BACKBONE} has only pyramid pooling")
        if len(self.epsilon) not in {0, 1, self.nodes}:
            raise ValueError(f"epsilon takes one number, or one for each of the {self.nodes} nodes")
        for node in range(len(self.epsilon)):
            self.budget_of(node)
        self._check_task()
        return self

    def _check_classes(self, keys: Collection[str]) -> None:
        if "compression" in keys:
            CODECS.create(self.compression)
        if "defense" in keys:
            rule = rule_of(create_defense(self.defense))
            if rule.needs_server_update and not self.reference_size:
                raise FedfireError(f"{self.defense} trains on the reference set; give it a size.")
        if "attack" in keys and self.attack_plan.hidden_view and self.task != _DEFAULT_TASK:
            raise FedfireError(f"A backdoor hides fires, and {self.task} has none.")
        if "task" in keys and self.task not in _TASKS and _task_options(self.task):
            OWN_TASKS.create(self.task)

    def _check_task(self) -> None:
        options = _task_options(self.task)
        if self.device != "auto" and not self.uses_torch:
            raise ValueError(f"device is for the tasks that train in torch, and not {self.task}")
        if any(getattr(self, name) for name in options.unused):
            raise ValueError("examples and local-steps are only for the research tasks")
        if self.partition not in options.partitions:
            raise ValueError(f"the partitions of {self.task} are {', '.join(options.partitions)}")


KEYS = [field.alias or name for name, field in Experiment.model_fields.items()]


def experiment(*layers: Mapping[str, object], **settings: object) -> Experiment:
    """Later layers win, keywords last. ``None`` and empty text leave a setting as it was."""
    given = given_settings(*layers, settings)
    try:
        return Experiment.model_validate(_implied(given) | given)
    except ValidationError as error:
        raise FedfireError(f"In the settings, {first_problem(error)}.") from None


def given_settings(*layers: Mapping[str, object]) -> dict[str, object]:
    given: dict[str, object] = {}
    for layer in layers:
        for written, value in layer.items():
            if (key := plain_key(written)) not in KEYS:
                raise unknown("setting", written, KEYS)
            if value is not None and value != "":
                given[key] = _tidy(key, value)
    return given


def read_settings(path: Path) -> dict[str, object]:
    """The settings in a TOML file. Its paths start at its own folder."""
    return settings_beside(path.parent, read_toml(path))


def settings_beside(folder: Path, settings: Mapping[str, object]) -> dict[str, object]:
    return {
        key: folder / Path(str(value)).expanduser() if value and is_path(key, value) else value
        for key, value in settings.items()
    }


def is_path(key: str, value: object) -> bool:
    """The starter's name is none."""
    return plain_key(key) in _PATHS and (plain_key(key), str(value).lower()) != ("from", STARTER)


def _implied(given: Mapping[str, object]) -> dict[str, object]:
    """Defaults that follow from other settings."""
    implied = {
        **_choose("preset", given.get("preset", "default"), _PRESETS),
        **_task_options(str(given.get("task", _DEFAULT_TASK))).defaults,
        **_choose("algorithm", given.get("algorithm", "fedavg"), _ALGORITHMS),
    }
    if given.get("backbone") == "facebook/dinov2-small":
        implied["altered-views"] = 0  # They would triple the time of an already slow extraction.
    if given.get("backbone", implied.get("backbone")) == TWO_STAGE_BACKBONE:
        implied["smoke-threshold"] = _SMOKE_THRESHOLD
    if _epsilons(given.get("epsilon")) and "max-rounds" not in given:
        implied["rounds"] = ROUNDS  # A private node reports no validation to stop by.
    if "attack" in given:
        implied["attackers"] = 1
        is_at_hand = all(plugins.is_allowed(path) for _, path in dotted_paths(given))
        if is_at_hand and AttackPlan.parse(str(given["attack"])).needs_momentum:
            implied["client-momentum"] = 0.9
    return implied


def _task_options(task: str) -> _TaskOptions:
    if plugins.is_dotted_path(task.partition(":")[0]):
        return _OWN_TASK
    if task not in _TASKS:
        raise unknown("task", task, [*_TASKS, *plugins.installed("tasks")])
    return _TASKS[task]


def _choose(kind: str, name: object, choices: Mapping[str, Choice]) -> Choice:
    if str(name) not in choices:
        raise unknown(kind, str(name), choices)
    return choices[str(name)]


def _tidy(key: str, value: object) -> object:
    if is_path(key, value):
        return Path(str(value)).expanduser().absolute()
    if key in REGISTRIES and isinstance(value, str):
        return spelt_out(key, value.strip())
    return value.strip().lower() if isinstance(value, str) else value
