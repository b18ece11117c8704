"""``python -m deploy``, from a checkout."""

import typer

from fedfire.cli.deploy import compose, ec2, local
from fedfire.cli.main import run

app = typer.Typer(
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

if __name__ == "__main__":
    run(app, "python -m deploy")
