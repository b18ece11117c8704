"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedfire.errors import FedfireError
from fedfire.vision.names import BACKBONES

_SUPERLINK_RISK = (
    "whoever coordinates, or reaches its SuperLink's unauthenticated port, chooses the code that "
    "the nodes run, and can read their footage"
)

Model = Annotated[
    Path, Argument(help="A run folder, an exported detector, or a bundle for its latest campaign.")
]
Backbone = Annotated[str | None, Option(help=f"{', '.join(BACKBONES)}.")]
Weights = Annotated[Path | None, Option(help="The backbone's weights, instead of a download.")]
Config = Annotated[Path | None, Option(help="Settings in TOML. Flags win over it.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting. Repeatable.")
]
Routes = Annotated[
    list[str] | None,
    Option(metavar="NAME=HOST:PORT", help="Reach a node here instead. Repeatable."),
]
Trust = Annotated[
    bool,
    Option("--trust-coordinators", help=f"Accept that on the superlink link {_SUPERLINK_RISK}."),
]


def assignments(texts: list[str] | None, option: str) -> dict[str, str]:
    pairs = {}
    for text in texts or []:
        key, equals, pairs[key] = text.partition("=")
        if not equals:
            raise FedfireError(f"{option} {text} has no value; write it as KEY=VALUE.")
    return pairs


def check_trust(link: str, trusted: bool) -> None:
    if link == "superlink" and not trusted:
        raise FedfireError(
            f"On the superlink link {_SUPERLINK_RISK}; "
            "on a trusted network, add --trust-coordinators."
        )
