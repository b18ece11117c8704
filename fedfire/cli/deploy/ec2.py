"""``fedfire deploy ec2``."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from fedfire.cli.deploy import options
from fedfire.cli.deploy.options import File, Name, fetch_latest_run, read_config
from fedfire.cli.output import Json, say, say_table

if TYPE_CHECKING:
    from fedfire.deploy.config import DeploymentConfig
    from fedfire.deploy.ec2.account import AwsAccount
    from fedfire.deploy.ec2.fleet import Fleet

_RESUME = "mend that and run `up` again, or `down` to stop paying for what was made"

Region = Annotated[str | None, Option(help="By default the deployment's, or the AWS profile's.")]
InstanceType = Annotated[
    str | None, Option(help="m7i.large by default, or m7i-flex.large if that is refused.")
]
Force = Annotated[bool, Option("--force", help="Even if its keys are not in runs/deploy here.")]

app = Typer(
    help="Run a federation on EC2 instances. It costs money until `down`.", no_args_is_help=True
)


@app.command()
def plan(
    file: File = None,
    name: Name = None,
    topology: options.Topology = None,
    nodes: options.Nodes = None,
    region: Region = None,
    instance_type: InstanceType = None,
) -> None:
    """Show what `up` would create. This changes nothing."""
    from fedfire.cli.deploy.ec2_plan import say_plan

    config = read_config(
        file, name=name, topology=topology, nodes=nodes, region=region, instance_type=instance_type
    )
    with _account(config) as account:
        say_plan(account, config)


@app.command()
def up(
    file: File = None,
    name: Name = None,
    topology: options.Topology = None,
    nodes: options.Nodes = None,
    data: options.Data = None,
    from_: options.From = None,
    weights: options.Weights = None,
    set_: options.Assignments = None,
    attack: options.Attack = None,
    region: Region = None,
    instance_type: InstanceType = None,
    wait: options.Wait = False,
) -> None:
    """Create what is missing, and start the members that are not running."""
    from fedfire.deploy.ec2 import deployment
    from fedfire.deploy.ec2.fleet import Fleet

    flags = {"name": name, "topology": topology, "nodes": nodes, "data": data, "weights": weights}
    flags |= {"region": region, "instance_type": instance_type}
    config = read_config(file, set_=set_, attack=attack, model=from_, **flags)
    with _account(config, _RESUME) as account:
        fleet = Fleet(account, deployment.up(account, config))
        if wait:
            fleet.await_end()
        _say_status(fleet)
    say()
    say("This costs money until `fedfire deploy ec2 down`.")


@app.command()
def status(file: File = None, name: Name = None, region: Region = None, json: Json = False) -> None:
    """Show the instances and each node's standing. Exits with 1 if an instance has stopped."""
    with _fleet(file, name, region) as fleet:
        if json:
            _say_lines(fleet.status_json())
        else:
            _say_status(fleet)
        fleet.check_running()


@app.command()
def logs(
    member: options.Who = None, file: File = None, name: Name = None, region: Region = None
) -> None:
    """Print the end of what the members have logged."""
    with _fleet(file, name, region) as fleet:
        for source, text in fleet.logs(member):
            _say_lines(text, f"{source} | ")


@app.command()
def fetch(
    file: File = None, name: Name = None, region: Region = None, out: options.Out = None
) -> None:
    """Copy the latest campaign's model and run folder."""
    with _fleet(file, name, region) as fleet, tempfile.TemporaryDirectory() as campaigns:
        fleet.download(Path(campaigns))
        fetch_latest_run(Path(campaigns), fleet.name, out)


@app.command()
def down(file: File = None, name: Name = None, region: Region = None, force: Force = False) -> None:
    """Remove all that `up` made: also the keys, and any model that was not fetched."""
    from fedfire.deploy.ec2 import deployment

    config = read_config(file, name=name, region=region)
    with _account(config) as account:
        done = "Removed" if deployment.down(account, config, force=force) else "There is no"
    say(f"{done} {account.name} in account {account.number} in {account.region}.")


@contextmanager
def _account(
    config: "DeploymentConfig", remedy: str = "mend that and try again"
) -> Iterator["AwsAccount"]:
    from fedfire.deploy.ec2.account import explain_errors
    from fedfire.deploy.ec2.ownership import open_account

    with explain_errors(remedy):
        yield open_account(config)


@contextmanager
def _fleet(file: Path | None, name: str | None, region: str | None) -> Iterator["Fleet"]:
    from fedfire.deploy.ec2 import instances
    from fedfire.deploy.ec2.fleet import Fleet

    with _account(read_config(file, name=name, region=region)) as account:
        yield Fleet(account, instances.find(account))


def _say_status(fleet: "Fleet") -> None:
    rows = [
        [instance.member, instance.id, instance.type, instance.state, instance.address]
        for instance in fleet.instances
    ]
    say_table(["member", "instance", "type", "state", "address"], rows, names=5)
    say()
    _say_lines(fleet.status())


def _say_lines(text: str, prefix: str = "") -> None:
    for line in text.splitlines():
        say(prefix + line)
