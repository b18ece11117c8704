"""What the three targets' commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fedfire.cli.options import Assignments, From, Weights, assignments
from fedfire.cli.output import say, suggest

if TYPE_CHECKING:
    from fedfire.deploy.config import DeploymentConfig

__all__ = ["Assignments", "From", "Weights"]

File = Annotated[
    Path | None, Option("--file", "-f", metavar="FILE.toml", help="The federation's description.")
]
Name = Annotated[str | None, Option(help="The deployment's name; fedfire by default.")]
Topology = Annotated[str | None, Option(help="rotating (the default) or fixed.")]
Nodes = Annotated[int | None, Option(help="5 by default.")]
Data = Annotated[
    Path | None, Option(help="A data set or labelled images, to deal out; the demo's by default.")
]
Attack = Annotated[
    list[str] | None, Option(metavar="NODE=ATTACK", help="For trials: an attacker. Repeatable.")
]

Wait = Annotated[
    bool, Option("--wait", help="Until the campaign has ended. Exits with 1 if it fails.")
]
Purge = Annotated[bool, Option("--purge", help="Also delete the keys, the history and the models.")]
Who = Annotated[str | None, Argument(metavar="[MEMBER]", help="All by default.")]
Out = Annotated[Path | None, Option(help="A new folder; by default runs/NAME-CAMPAIGN.")]


def read_config(
    file: Path | None = None,
    *,
    set_: list[str] | None = None,
    attack: list[str] | None = None,
    **flags: object,
) -> "DeploymentConfig":
    from fedfire.deploy.config import load_config

    return load_config(file, assignments(set_, "--set"), assignments(attack, "--attack"), flags)


def fetch_latest_run(campaigns: Path, name: str, out: Path | None) -> None:
    from fedfire.deploy.results import copy_latest_run

    number, run = copy_latest_run(campaigns, name, out)
    say(f"Campaign {number} is in {run.path}. Its model is {run.summary().model_sha256}")
    suggest("report", run.path)
