"""Runs scripts on the instances through Systems Manager, so that they need no SSH and no port."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from fedfire.core.errors import FedfireError
from fedfire.deploy.ec2.account import AwsAccount
from fedfire.deploy.ec2.instances import Instance
from fedfire.deploy.ec2.retries import ignoring, poll

# Seconds that a script may take. A hung instance is waited for as long.
BRIEF = 120
LONG = 1800

_REGISTRATION_SECONDS = 2400  # Longer than an agent sleeps, should its restarts not wake it.
_DELIVERY_SECONDS = 60
_UNDER_WAY = {"Pending", "InProgress", "Delayed", "Cancelling"}


class RemoteError(FedfireError):
    """The failure of one instance, after which another may be asked."""

    def __init__(self, instance: Instance, problem: str) -> None:
        member = instance.member
        super().__init__(
            f"{member} {problem}; `logs {member}` may say why, and `up` starts what is not running."
        )


@dataclass(frozen=True)
class RemoteCommand:
    """A script that has been sent to an instance, and may take so many ``seconds``."""

    account: AwsAccount
    instance: Instance
    id: str
    seconds: int

    def output(self) -> str:
        """Waits for the script's end. Systems Manager keeps the first 24,000 characters."""
        output = poll(self._output_if_ended, self.seconds)
        if output is None:
            raise RemoteError(self.instance, "does not finish")
        return output

    def _output_if_ended(self) -> str | None:
        with ignoring("InvocationDoesNotExist"):
            result = self.account.ssm.get_command_invocation(
                CommandId=self.id, InstanceId=self.instance.id
            )
            if result["Status"] == "Success":
                return result["StandardOutputContent"]
            if result["Status"] not in _UNDER_WAY:
                first_line = result["StandardErrorContent"].strip().partition("\n")[0]
                cause = first_line.removeprefix("Error: ").rstrip(".")
                raise RemoteError(self.instance, f"failed ({cause or result['StatusDetails']})")
        return None


def run_all(account: AwsAccount, scripts: Mapping[Instance, str]) -> None:
    """At the same time, on instances that may be so new that their agents are still unknown."""
    commands = [
        start(account, instance, script, LONG, _REGISTRATION_SECONDS)
        for instance, script in scripts.items()
    ]
    for command in commands:
        command.output()


def start(
    account: AwsAccount, instance: Instance, script: str, seconds: int, patience: int = 0
) -> RemoteCommand:
    parameters = {
        "commands": [shlex.join(["bash", "-c", script])],
        "executionTimeout": [str(seconds)],
    }
    delivery = max(patience, _DELIVERY_SECONDS)

    def send() -> str | None:
        with ignoring("InvalidInstanceId"):
            sent = account.ssm.send_command(
                InstanceIds=[instance.id],
                DocumentName="AWS-RunShellScript",
                Parameters=parameters,
                TimeoutSeconds=delivery,
            )
            return sent["Command"]["CommandId"]
        return None

    command_id = poll(send, patience)
    if not command_id:
        raise RemoteError(instance, "is not known to Systems Manager yet")
    return RemoteCommand(account, instance, command_id, delivery + seconds)
