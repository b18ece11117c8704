"""``python -m deploy compose``: a container for each member."""

import json
import shutil
import tempfile
import time
from pathlib import Path
from typing import Annotated

from typer import Exit, Option, Typer

from fedfire.cli.deploy import options
from fedfire.cli.output import Json, say
from fedfire.deploy.containers import ComposeProject
from fedfire.deploy.description import SERVER, describe
from fedfire.deploy.results import copy_latest_run
from fedfire.deploy.staging import PORT, admin_bundle, chosen, members, stage
from fedfire.errors import FedfireError
from fedfire.federation.bundle import Bundle
from fedfire.runs.folder import SUMMARY_FILE

_TARGET = "compose"
_SECONDS_TO_ANSWER = 300

app = Typer(help="Run a federation under Docker Compose.", no_args_is_help=True)


@app.command()
def up(
    file: options.File = None,
    name: options.Name = None,
    topology: options.Topology = None,
    nodes: options.Nodes = None,
    data: options.Data = None,
    weights: options.Weights = None,
    set_: options.Assignments = None,
    attack: options.Attack = None,
    wait: options.Wait = False,
    image: Annotated[
        str | None, Option(help="An edge image that is here already, instead of building one.")
    ] = None,
) -> None:
    """Found it if it is new, build the edge image, and start the containers."""
    flags = {"name": name, "topology": topology, "nodes": nodes, "data": data, "weights": weights}
    description = describe(file, set_=set_, attack=attack, **flags)
    project = ComposeProject(folder := description.folder(_TARGET))
    everyone = stage(description, lambda member: f"{member}:{PORT}", folder)
    # With the federation's hash, so that no other deployment's volumes are taken for its own.
    federation = Bundle(admin_bundle(folder)).domain.federation.hex()
    project.write(f"{description.name}-{federation:.8}", everyone, image)
    if not image:
        project.do("build", "admin")
    _start(project)
    raise Exit(project.status(*["--wait"] * wait).returncode)


@app.command()
def status(file: options.File = None, name: options.Name = None, json: Json = False) -> None:
    """Show the round and each node's standing."""
    raise Exit(_project(file, name).status(*["--json"] * json).returncode)


@app.command()
def logs(member: options.Who = None, file: options.File = None, name: options.Name = None) -> None:
    """Print what the members have logged."""
    project = _project(file, name)
    project.do("logs", *(each.name for each in chosen(project.folder, member)))


@app.command()
def fetch(file: options.File = None, name: options.Name = None, out: options.Out = None) -> None:
    """Copy the latest campaign's model and run folder, from the first node that has one."""
    project = _project(file, name)
    with tempfile.TemporaryDirectory() as scratch:
        for member in members(project.folder):
            if member.name != SERVER and not any(Path(scratch).rglob(SUMMARY_FILE)):
                project.copy_campaigns(member, Path(scratch))
        copy_latest_run(Path(scratch), project.folder.parent.name, out)


@app.command()
def down(
    file: options.File = None, name: options.Name = None, purge: options.Purge = False
) -> None:
    """Remove the containers. The keys and the volumes stay, so `up` resumes."""
    if (project := ComposeProject(describe(file, name=name).folder(_TARGET))).file.exists():
        project.do("down", "--remove-orphans", *["--volumes"] * purge)
    else:
        say(f"Nothing is deployed in {project.folder}")
    if purge and admin_bundle(project.folder).exists():
        shutil.rmtree(project.folder)


def _project(file: Path | None, name: str | None) -> ComposeProject:
    members(folder := describe(file, name=name).folder(_TARGET))
    return ComposeProject(folder)


def _start(project: ComposeProject) -> None:
    """Returns once all members answer."""
    began = time.time()
    project.do("up", "--detach", "--no-build")
    deadline = time.monotonic() + _SECONDS_TO_ANSWER
    while time.monotonic() < deadline:
        survey = project.status("--json", capture=True).stdout
        if survey and all(json.loads(survey).values()):
            return
        if crash := project.crash_since(began):
            raise FedfireError(crash)
        time.sleep(2)
    raise FedfireError("Not every member answers; `status` shows which, and `logs` why.")
