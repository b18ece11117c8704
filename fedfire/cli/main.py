"""The ``fedfire`` command, which turns a user's mistake into one sentence."""

import os
import sys
from typing import Annotated

import typer

from fedfire import __version__
from fedfire.cli import (
    backup,
    bench,
    calibrate,
    cameras,
    console,
    data,
    deploy,
    detect,
    drill,
    erase,
    federation,
    joining,
    node,
    report,
    service,
    train,
    watch,
)
from fedfire.cli.options import top_level
from fedfire.cli.output import plain, say
from fedfire.core.errors import FedfireError, log_to_stderr

app = top_level("Federated indoor fire detection on Flower. Start with `fedfire demo`.")
app.add_typer(cameras.app, name="cameras")
app.add_typer(console.app, name="console")
app.add_typer(data.app, name="data")
app.add_typer(deploy.app, name="deploy")
app.add_typer(federation.app, name="federation")
app.add_typer(watch.app, name="model")
app.add_typer(service.app, name="service")
for command in (
    train.demo,
    train.simulate,
    train.reinstate,
    bench.bench,
    report.report,
    detect.predict,
    detect.evaluate,
    detect.explain,
    detect.export,
    watch.watch,
    calibrate.calibrate,
    drill.drill,
    erase.erase,
    backup.backup,
    backup.restore,
    node.node,
    node.server,
):
    app.command()(command)
app.command("join")(joining.join_by_invitation)


def _say_version(asked: bool) -> None:
    if asked:
        say(f"fedfire {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_say_version, help="Show the version and exit.")
    ] = False,
) -> None:
    if "--help" not in sys.argv:  # Which must stay quick, and change nothing.
        from fedfire.core.cache_limits import prune_cache
        from fedfire.migrations.folders import migrate_cache

        migrate_cache()
        prune_cache()


def main() -> None:
    run(app, "fedfire")


def run(commands: typer.Typer, name: str) -> None:
    os.environ.setdefault("FLWR_TELEMETRY_ENABLED", "0")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("GRPC_VERBOSITY", "error")  # Or it logs each handshake that fails.
    typer.core.HAS_RICH = False  # Or plain help escapes its brackets for Rich.
    log_to_stderr()
    try:
        commands(prog_name=name)
    except FedfireError as error:
        sys.exit(f"Error: {plain(error)}")
    except ModuleNotFoundError as error:
        sys.exit(
            f"Error: This command needs {error.name}, which is not installed; "
            "run it where the full fedfire is installed, or run `pip install .` in its checkout."
        )
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {plain(where)}{error.strerror or error}; mend that and try again.")
