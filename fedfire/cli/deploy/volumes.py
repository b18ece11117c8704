"""The first container of compose.yaml: founds the federation, a bundle in each volume."""

import shutil
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from fedfire.cli.deploy import options
from fedfire.cli.main import run
from fedfire.cli.output import say
from fedfire.deploy.description import describe
from fedfire.deploy.staging import PORT, admin_bundle, stage
from fedfire.errors import FedfireError
from fedfire.federation.bundle import ADMIN, Bundle
from fedfire.formatting import plural
from fedfire.storage import cache_folder

app = Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.command()
def deal(
    file: options.File = None,
    volumes: Annotated[Path, Option(help="Has a folder for each member.")] = Path("/bundles"),
) -> None:
    """Only the first time. If that is cut off, the next deals the same bundles again."""
    description, folder = describe(file), cache_folder() / "founding"
    if (dealt := volumes / ADMIN / "dealt").exists():
        say("The federation is founded already.")
    else:
        names = [*description.members, ADMIN]
        if missing := [name for name in names if not (volumes / name).is_dir()]:
            raise FedfireError(f"{missing[0]} has no volume; use `python -m deploy compose up`.")
        stage(description, lambda name: f"{name}:{PORT}", folder)
        for name in names:
            shutil.copytree(
                admin_bundle(folder).with_name(name), volumes / name, dirs_exist_ok=True
            )
            Bundle(volumes / name).state_folder.mkdir(exist_ok=True)
        dealt.touch()
        say(f"Founded a federation of {plural(description.nodes, 'node')}.")
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    run(app, "python -m fedfire.cli.deploy.volumes")
