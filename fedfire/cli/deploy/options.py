"""Options that the targets share. ``describe`` takes those of the first group by these names."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedfire.cli.options import Assignments, Weights

__all__ = ["Assignments", "Weights"]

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
