"""One model of an experiment, which flags, TOML files and Flower's run config all fill."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Self, TypeVar

from pydantic import ValidationError, model_validator

from fedfire.attacks.plan import AttackPlan
from fedfire.compression import CODECS
from fedfire.core import plugins
from fedfire.core.errors import FedfireError, first_problem, unknown
from fedfire.core.toml_config import plain_key, read_toml
from fedfire.data.fetch.research_sets import RESEARCH_SETS
from fedfire.data.vocabulary import PARTITIONS
from fedfire.defenses.chain import create_defense, rule_of
from fedfire.migrations.folders import current_settings
from fedfire.model.backbones.names import (
    BACKBONES,
    DEFAULT_BACKBONE,
    DINO_V2,
    STARTER,
)
from fedfire.model.heads.settings import SamplingSettings, TrainingSettings
from fedfire.model.recipes import Recipe, recipe_for
from fedfire.privacy.accounting import DELTA, ROUNDS, Budget, budget
from fedfire.training.pytorch import OWN_TASKS
from fedfire.training.settings.groups import (
    ALGORITHMS,
    FIRE_TASK,
    KEYS,
    PATH_FIELDS,
    PATH_KEYS,
    PRESETS,
    AggregationSettings,
    AttackSettings,
    CampaignSettings,
    DataSettings,
    ModelSettings,
    NodeSettings,
    PrivacySettings,
    TaskSettings,
    parse_epsilons,
)
from fedfire.training.settings.specs import REGISTRIES, dotted_paths, spelt_out
from fedfire.training.settings.task_profiles import PLUGIN_TASK, refuse_unused, task_profile

Choice = TypeVar("Choice")

_PAPERS_ATTACKER = 3  # The number of the node that attacks in the fire paper.


# Pydantic lists the last base's fields first, and that order is stored.
class Experiment(
    AttackSettings,
    AggregationSettings,
    PrivacySettings,
    NodeSettings,
    ModelSettings,
    DataSettings,
    CampaignSettings,
    TaskSettings,
    TrainingSettings,
    SamplingSettings,
):
    """Every setting of a run. Make one with ``experiment``, which applies the presets."""

    @property
    def recipe(self) -> Recipe:
        return recipe_for(self.backbone)

    @property
    def attack_plan(self) -> AttackPlan:
        return AttackPlan.parse(self.attack, self.attack_from)

    @property
    def node_names(self) -> list[str]:
        """The names of a simulation's clients."""
        return [f"node-{number}" for number in range(self.nodes)]

    @property
    def attacker_names(self) -> list[str]:
        first = min(_PAPERS_ATTACKER, self.nodes - self.attackers)
        return self.node_names[first : first + self.attackers]

    @property
    def uses_torch(self) -> bool:
        if self.task in RESEARCH_SETS:
            return RESEARCH_SETS[self.task].has_images
        return self.task != FIRE_TASK

    @property
    def plugins(self) -> list[str]:
        """The dotted paths of the classes from outside fedfire."""
        return [path for _, path in dotted_paths(vars(self))]

    def load_plugins(self) -> None:
        """Import and check them, or say that one is not allowed here."""
        self._check_classes(self._keys_with_plugins)

    def budget_of(self, node: int) -> Budget | None:
        """The budget of a simulation's client, which spends it on the run's rounds."""
        if not self.epsilon:
            return None
        epsilon = self.epsilon[node % len(self.epsilon)]
        if epsilon is None:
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

    @property
    def _keys_with_plugins(self) -> set[str]:
        return {key for key, _ in dotted_paths(vars(self))}

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, stored: object) -> object:
        return current_settings(stored) if isinstance(stored, dict) else stored

    @model_validator(mode="after")
    def _check(self) -> Self:
        # Whether settings are valid depends on nothing that is installed, so no plug-in is loaded.
        self._check_classes(REGISTRIES.keys() - self._keys_with_plugins)
        self._check_partition()
        self._check_model()
        self._check_nodes()
        self._check_budgets()
        return self

    def _check_classes(self, keys: Collection[str]) -> None:
        if "compression" in keys:
            CODECS.create(self.compression)
        if "defense" in keys:
            rule = rule_of(create_defense(self.defense))
            if rule.needs_server_update and not self.reference_size:
                raise FedfireError(f"{self.defense} trains on the reference set; give it a size.")
        if "attack" in keys and self.attack_plan.hidden_view and self.task != FIRE_TASK:
            raise FedfireError(f"A backdoor hides fires, and {self.task} has none.")
        if "task" in keys and task_profile(self.task) is PLUGIN_TASK:
            OWN_TASKS.create(self.task)

    def _check_partition(self) -> None:
        if self.partition not in PARTITIONS:
            raise unknown("partition", self.partition, PARTITIONS)
        partitions = task_profile(self.task).partitions
        if self.partition not in partitions:
            raise ValueError(f"the partitions of {self.task} are {', '.join(partitions)}")

    def _check_model(self) -> None:
        if self.backbone not in BACKBONES:
            raise unknown("backbone", self.backbone, BACKBONES)
        if self.recipe.knows_smoke != bool(self.smoke_threshold):
            raise ValueError("smoke-threshold belongs to the two-stage preset, which knows smoke")
        if self.pooling not in self.recipe.poolings:
            raise ValueError(
                f"{self.backbone} has only {' or '.join(self.recipe.poolings)} pooling"
            )

    def _check_nodes(self) -> None:
        if bool(self.attack) != bool(self.attackers):
            raise ValueError("an attack needs attackers, and attackers need an attack")
        for name, count in (("attackers", self.attackers), ("fireless", self.fireless)):
            if count >= self.nodes:
                raise ValueError(f"{name} must be fewer than the {self.nodes} nodes")
        if self.algorithm == "centralized" and self.nodes != 1:
            raise ValueError("the centralized algorithm has exactly one node")

    def _check_budgets(self) -> None:
        if len(self.epsilon) not in {0, 1, self.nodes}:
            raise ValueError(f"epsilon takes one number, or one for each of the {self.nodes} nodes")
        for node in range(len(self.epsilon)):
            self.budget_of(node)


def experiment(*layers: Mapping[str, object], **settings: object) -> Experiment:
    """Later layers win, keywords last. ``None`` and empty text leave a setting as it was."""
    given = given_settings(*layers, settings)
    refuse_unused(given)
    try:
        return Experiment.model_validate(_implied_by(given) | given)
    except ValidationError as error:
        raise FedfireError(f"In the settings, {first_problem(error)}.") from None


def given_settings(*layers: Mapping[str, object]) -> dict[str, object]:
    """The layers as one, with keys and values in their stored spelling."""
    given: dict[str, object] = {}
    for layer in layers:
        for written_key, value in layer.items():
            key = plain_key(written_key)
            if key not in KEYS:
                raise unknown("setting", written_key, KEYS)
            if value is not None and value != "":
                given[key] = _tidy(key, value)
    return given


def read_settings(path: Path) -> dict[str, object]:
    """The settings in a TOML file. Its paths start at its own folder."""
    return settings_beside(path.parent, read_toml(path))


def settings_beside(folder: Path, settings: Mapping[str, object]) -> dict[str, object]:
    """The same settings, with relative paths starting at that folder."""
    located = dict(settings)
    for key, value in settings.items():
        if value and is_path(key, value):
            located[key] = folder / Path(str(value)).expanduser()
    return located


def is_path(key: str, value: object) -> bool:
    key = plain_key(key)
    names_the_starter = key == "from" and str(value).lower() == STARTER
    return key in PATH_KEYS and not names_the_starter


def _implied_by(given: Mapping[str, object]) -> dict[str, object]:
    """The defaults that follow from other settings."""
    implied = {
        **_choose("preset", given.get("preset", "default"), PRESETS),
        **task_profile(str(given.get("task", FIRE_TASK))).defaults,
        **_choose("algorithm", given.get("algorithm", "fedavg"), ALGORITHMS),
    }

    backbone = str(given.get("backbone", implied.get("backbone", DEFAULT_BACKBONE)))
    implied |= recipe_for(backbone).defaults
    if backbone == DINO_V2:
        implied["altered-views"] = 0  # They would triple the time of an already slow extraction.

    if parse_epsilons(given.get("epsilon")) and "max-rounds" not in given:
        implied["rounds"] = ROUNDS  # A private node reports no validation to stop by.

    if "attack" in given:
        implied["attackers"] = 1
        can_load = all(plugins.is_allowed(path) for _, path in dotted_paths(given))
        if can_load and AttackPlan.parse(str(given["attack"])).needs_momentum:
            implied["client-momentum"] = 0.9
    return implied


def _choose(kind: str, name: object, choices: Mapping[str, Choice]) -> Choice:
    if str(name) not in choices:
        raise unknown(kind, str(name), choices)
    return choices[str(name)]


def _tidy(key: str, value: object) -> object:
    if is_path(key, value):
        return Path(str(value)).expanduser().absolute()
    if not isinstance(value, str):
        return value
    if key in REGISTRIES:
        return spelt_out(key, value.strip())
    return value.strip().lower()
