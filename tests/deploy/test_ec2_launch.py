"""A free plan, a full zone and a sleeping agent, with AWS's refusals injected into moto."""

import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support import ec2
from tests.support.aws import refusal
from tests.support.ec2 import UP, running

aws = ec2.aws

THREE = (*UP, "--nodes", 3)


def free_plan(operation, arguments):
    if operation == "RunInstances" and arguments["InstanceType"] != "m7i-flex.large":
        raise refusal("InvalidParameterCombination", "The type is not eligible for Free Tier.")


def limit_capacity(aws, **room):
    """Each zone, by its letter, has room for so many instances."""

    def hook(operation, arguments):
        if operation == "RunInstances":
            subnet = arguments["NetworkInterfaces"][0]["SubnetId"]
            (found,) = aws.ec2.describe_subnets(SubnetIds=[subnet])["Subnets"]
            if len(running(aws)) >= room.get(found["AvailabilityZone"][-1], 0):
                raise refusal("InsufficientInstanceCapacity")

    aws.before[:] = [hook]


def zones(aws):
    return [instance["Placement"]["AvailabilityZone"][-1] for instance in running(aws).values()]


def test_a_free_plan_gets_the_type_that_it_allows(aws):
    aws.before.append(free_plan)
    aws.succeed(*THREE)
    assert [one["InstanceType"] for one in running(aws).values()] == ["m7i-flex.large"] * 3
    assert len(aws.sent("RunInstances")) == 4


def test_a_type_that_was_asked_for_is_never_replaced(aws):
    aws.before.append(free_plan)
    status, _, err = aws(*UP, "--instance-type", "m7i.large")
    assert (status, running(aws)) == (1, {})
    assert "not eligible for Free Tier" in err
    assert "--instance-type m7i-flex.large" in err


@pytest.mark.slow
def test_a_new_deployment_moves_to_a_zone_with_room_for_all_and_stays_there(aws):
    empty = aws.inventory()
    limit_capacity(aws, a=0, b=2, c=3)
    aws.succeed(*THREE)
    assert zones(aws) == ["c"] * 3

    aws.before.clear()
    aws.ec2.terminate_instances(InstanceIds=[running(aws)["node-1"]["InstanceId"]])
    aws.succeed(*THREE)
    assert zones(aws) == ["c"] * 3
    aws.succeed("down")
    assert aws.inventory() == empty


@pytest.mark.slow
def test_without_room_anywhere_no_instance_is_left_running(aws):
    limit_capacity(aws, a=1, b=1, c=1)
    status, _, err = aws(*THREE)
    assert (status, "InsufficientInstanceCapacity" in err, running(aws)) == (1, True, {})


@pytest.mark.slow
def test_instances_of_an_earlier_up_are_never_ended_to_make_room(aws):
    aws.succeed(*THREE)
    aws.ec2.terminate_instances(InstanceIds=[running(aws)["node-2"]["InstanceId"]])
    before = running(aws)
    limit_capacity(aws, a=2, b=3, c=3)
    status, _, err = aws(*THREE)
    assert (status, "in eu-west-1a" in err) == (1, True)
    assert running(aws) == before


def test_up_outwaits_an_agent_that_sleeps_for_half_an_hour(aws, monkeypatch):
    slept = []
    monkeypatch.setattr("fedfire.deploy.ec2.retries.sleep", slept.append)

    def agent(operation, _):
        if operation == "SendCommand" and sum(slept) < 31 * 60:
            raise refusal("InvalidInstanceId")

    aws.before.append(agent)
    aws.succeed(*UP)


@pytest.mark.parametrize("needed", [0, 3])
def test_an_instance_restarts_its_agent_until_a_command_arrives(aws, tmp_path, needed):
    """Runs what precedes the installation, in the user data and in `up`'s first command."""
    aws.succeed(*UP)
    user_data = aws.sent("RunInstances")[0]["UserData"]
    command = shlex.split(aws.sent("SendCommand")[0]["Parameters"]["commands"][0])[-1]
    for name, script in (("user-data", user_data), ("command", command)):
        before, installation, _ = script.partition("# Makes Amazon Linux 2023 a member.")
        assert installation
        Path(name).write_text(before.replace("/run/", f"{tmp_path}/"))
    Path("restarts").touch()
    stand_ins = f"""
        systemd-run() {{ "$@"; }}
        systemctl() {{ echo "$*" >>restarts; }}
        sleep() {{ (($(wc -l <restarts) < {needed})) || bash command; }}
        export -f systemd-run systemctl sleep
    """
    subprocess.run(["bash", "-c", f"{stand_ins} bash user-data"], check=True)
    assert Path("restarts").read_text().splitlines() == ["restart amazon-ssm-agent"] * needed
