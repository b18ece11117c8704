"""The one description of a federation, which every target reads."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from fedfire.attacks.plan import AttackPlan
from fedfire.core.errors import FedfireError, first_problem, unknown
from fedfire.core.toml_config import Location, Table, beside_the_file, plain_key, read_table
from fedfire.federation.state.charter import SERVER
from fedfire.training.runs.fine_tuning import resolve_settings
from fedfire.training.settings.experiment import Experiment, is_path

DEPLOYMENTS = Path("runs/deploy")
USUAL_TYPE = "m7i.large"
FREE_PLAN_TYPE = "m7i-flex.large"

# Settings that a description has a key of its own for.
_OWN_KEY_FOR = {
    "nodes": "nodes",
    "weights": "weights",
    "rotate": "topology",
    "seed-images": "public-images",
    "attack": "attackers",
    "from": "model",
}

Word = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]


class Ec2Settings(Table):
    """The ``[ec2]`` table. Without a region, the one of the AWS profile is used."""

    region: Word | None = None
    instance_type: Word | None = None
    disk_gb: int = Field(30, ge=8, le=16_384)

    @property
    def instance_types(self) -> list[str]:
        """To try in turn. They have the same processor, so one image serves them all."""
        return [self.instance_type] if self.instance_type else [USUAL_TYPE, FREE_PLAN_TYPE]


class DeploymentConfig(Table):
    """A deployment's TOML file. ``data`` is divided among the nodes; the demo's by default."""

    name: str = Field("fedfire", pattern=r"^[a-z][a-z0-9-]{0,31}$")
    topology: Literal["rotating", "fixed"] = "rotating"
    nodes: int = Field(5, ge=1, le=100)
    data: Location | None = None
    model: Path | None = Field(None, exclude_if=lambda value: value is None)
    weights: Location | None = None
    public_images: Location | None = None
    settings: dict[str, bool | int | float | str] = {}
    attackers: dict[str, str] = {}
    ec2: Ec2Settings = Ec2Settings()

    @property
    def node_names(self) -> list[str]:
        return [f"node-{number}" for number in range(self.nodes)]

    @property
    def members(self) -> list[str]:
        """Each runs one process: the server first, if there is one."""
        if self.topology == "fixed":
            return [SERVER, *self.node_names]
        return self.node_names

    def folder(self, target: str) -> Path:
        """Where a target keeps this deployment's keys and state."""
        return (DEPLOYMENTS / self.name / target).absolute()

    def experiment(self) -> Experiment:
        task = str(self.settings.get("task", "fire"))
        if task.strip().lower() != "fire":
            raise FedfireError(f"Real nodes train only on fire; simulate {task} instead.")
        rotate = self.topology == "rotating"
        return resolve_settings(
            {"compression": "compact", "timeout": 60 if rotate else 300},
            self.settings,
            {"nodes": self.nodes, "rotate": rotate, "weights": self.weights, "from": self.model},
        )

    @field_validator("name", "topology", mode="before")
    @classmethod
    def _tidy(cls, given: object) -> object:
        return given.strip().lower() if isinstance(given, str) else given

    @field_validator("model")
    @classmethod
    def _locate(cls, model: Path | None, info: ValidationInfo) -> Path | None:
        return beside_the_file(model, info) if model and is_path("from", model) else model

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key in map(plain_key, self.settings):
            if key in _OWN_KEY_FOR:
                own_key = _OWN_KEY_FOR[key]
                raise ValueError(f"{key} is no setting here; use {own_key} above [settings]")
        return self


def load_config(
    file: Path | None,
    settings: Mapping[str, str],
    attackers: Mapping[str, str],
    flags: Mapping[str, object],
) -> DeploymentConfig:
    """``flags`` are its fields, or those of its ``ec2``. Unless None, they win over the file."""
    written = read_table(file, DeploymentConfig) if file else DeploymentConfig()
    given = {key: value for key, value in flags.items() if value is not None}
    ec2 = dict(written.ec2)
    for key in Ec2Settings.model_fields:
        value = given.pop(key, None)
        if value:
            ec2[key] = value
    given["ec2"] = ec2
    given["settings"] = {
        plain_key(key): value for key, value in {**written.settings, **settings}.items()
    }
    given["attackers"] = {**written.attackers, **attackers}
    try:
        config = DeploymentConfig.model_validate(dict(written) | given)
    except ValidationError as error:
        raise FedfireError(f"In the options, {first_problem(error)}.") from None

    if not config.model:  # Only founding needs the model; `down` must work once it is gone.
        config.experiment()
    for node, spec in config.attackers.items():
        AttackPlan.parse(spec)
        if node not in config.node_names:
            raise unknown("node", node, config.node_names)
    return config
