"""``python -m deploy ec2``."""

from typer import Typer

app = Typer(help="Run a federation on EC2 instances.", no_args_is_help=True)
