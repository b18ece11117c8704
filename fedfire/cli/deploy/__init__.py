"""``fedfire deploy``."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from fedfire.cli.deploy import compose, ec2, local, options
from fedfire.cli.options import top_level
from fedfire.cli.output import say
from fedfire.core.errors import FedfireError

app = top_level("Run a secured federation, with a fixed server or a rotating coordinator.")
app.add_typer(local.app, name="local")
app.add_typer(compose.app, name="compose")
app.add_typer(ec2.app, name="ec2")


@app.command()
def files(folder: Annotated[Path, Argument(help="A new folder.")]) -> None:
    """Write this fedfire's source, Dockerfile, Compose files, systemd units and constraints."""
    from fedfire.deploy.packaging import write_source_tree

    if folder.exists() and any(folder.iterdir()):
        raise FedfireError(f"{folder} is not empty; name a new folder.")
    write_source_tree(folder)
    say(f"Wrote {folder}. Install from it, or build the image, as from a checkout.")


@app.command(hidden=True)
def provision_volumes(file: options.File = None, volumes: Path = Path("/bundles")) -> None:
    """The first container of compose.yaml: found the federation, with a bundle in each volume."""
    from fedfire.deploy.compose import provision_volumes

    is_new = provision_volumes(options.read_config(file), volumes)
    say("Founded the federation." if is_new else "The federation is founded already.")
