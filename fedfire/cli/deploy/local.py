"""``python -m deploy local``: real processes on loopback."""

import random
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from typer import Typer

from fedfire.cli import health
from fedfire.cli.deploy import options
from fedfire.cli.options import open_admin_client
from fedfire.cli.output import Json, say
from fedfire.deploy.description import describe
from fedfire.deploy.processes import MemberProcesses
from fedfire.deploy.results import copy_latest_run
from fedfire.deploy.staging import StagedMember, admin_bundle, chosen, members, stage
from fedfire.errors import FedfireError
from fedfire.formatting import plural
from fedfire.storage import exclusively

_TARGET = "local"
_PORTS = range(30_000, 32_768)  # Below those that the system hands to outgoing connections.
_PATIENCE = 30

app = Typer(help="Run a federation as processes of this machine.", no_args_is_help=True)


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
) -> None:
    """Found it if it is new, and start the members that are not running."""
    flags = {"name": name, "topology": topology, "nodes": nodes, "data": data, "weights": weights}
    description, addresses = describe(file, set_=set_, attack=attack, **flags), _free_addresses()
    folder = description.folder(_TARGET)
    everyone, processes = (
        stage(description, lambda _: next(addresses), folder),
        MemberProcesses(folder),
    )
    with exclusively(folder, f"Another command is setting up {folder}; wait for it."):
        for member in everyone:
            processes.start(member)
    _await_answers(folder, everyone)
    try:
        health.status(admin_bundle(folder), wait=wait, patience=_PATIENCE)
    except FedfireError:
        check_running(processes, everyone)
        raise


@app.command()
def status(file: options.File = None, name: options.Name = None, json: Json = False) -> None:
    """Show the round and each node's standing. Exits with 1 if a member has stopped."""
    everyone = members(folder := _folder(file, name))
    try:
        health.status(admin_bundle(folder), json=json)
    finally:
        check_running(MemberProcesses(folder), everyone)


@app.command()
def logs(member: options.Who = None, file: options.File = None, name: options.Name = None) -> None:
    """Print what the members have logged."""
    processes = MemberProcesses(folder := _folder(file, name))
    for each in chosen(folder, member):
        for line in _lines(processes.log(each)):
            say(f"{each.name} | {line}")


@app.command()
def fetch(file: options.File = None, name: options.Name = None, out: options.Out = None) -> None:
    """Copy the latest campaign's model and run folder."""
    members(folder := _folder(file, name))
    copy_latest_run(admin_bundle(folder).parent, folder.parent.name, out)


@app.command()
def down(
    file: options.File = None, name: options.Name = None, purge: options.Purge = False
) -> None:
    """Stop every process. The keys and the history stay, so `up` resumes."""
    if not admin_bundle(folder := _folder(file, name)).exists():
        say(f"Nothing is deployed in {folder}")
        return
    say(f"Stopped {plural(MemberProcesses(folder).stop(members(folder)), 'member')}.")
    if purge:
        shutil.rmtree(folder)


def _folder(file: Path | None, name: str | None) -> Path:
    return describe(file, name=name).folder(_TARGET)


def _free_addresses() -> Iterator[str]:
    for port in random.sample(_PORTS, len(_PORTS)):
        with suppress(OSError):
            socket.create_server(("127.0.0.1", port)).close()
            yield f"127.0.0.1:{port}"


def _await_answers(folder: Path, everyone: list[StagedMember]) -> None:
    """A member that the admin has revoked is not waited for."""
    console = open_admin_client(admin_bundle(folder), None)
    while not all(console.survey().values()):
        check_running(MemberProcesses(folder), everyone)
        time.sleep(0.5)


def check_running(processes: MemberProcesses, everyone: list[StagedMember]) -> None:
    for member in everyone:
        if not processes.running(member):
            last = "".join(_lines(processes.log(member))[-1:]).removeprefix("Error: ")
            raise FedfireError(
                f"{member.name} is not running; `up` starts it. Its log ends: {last}"
            )


def _lines(log: Path) -> list[str]:
    return log.read_text("utf-8", "replace").splitlines() if log.exists() else []
