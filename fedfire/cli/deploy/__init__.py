"""``fedfire deploy``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from fedfire.cli.deploy import compose, ec2, local, options
from fedfire.cli.output import say
from fedfire.errors import FedfireError

app = Typer(
    help="Run a secured federation, with a fixed server or a rotating coordinator.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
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
    from fedfire.deploy.volumes import provision_volumes

    is_new = provision_volumes(options.read_config(file), volumes)
    say("Founded the federation." if is_new else "The federation is founded already.")
