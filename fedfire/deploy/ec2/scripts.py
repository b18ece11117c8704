"""What runs on the instances, as root. The places are those of the systemd units."""

import shlex
from pathlib import Path

from fedfire.deploy.ec2.bucket import SOFTWARE, bundle_key
from fedfire.deploy.staging import StagedMember
from fedfire.training.runs.folder import CAMPAIGNS, SUMMARY_FILE

BUNDLE = "/var/lib/fedfire/bundle"
BOOT_LOG = "/var/log/fedfire-boot.log"

STATUS = f"runuser -u fedfire -- /opt/fedfire/bin/fedfire federation status {BUNDLE}"
SURVEY = f"{STATUS} --json"
ANSWERS = (
    f"for _ in $(seq 30); do {STATUS} --check &>/dev/null && exit; sleep 4; done; {STATUS} --check"
)
# Prints nothing if the campaign goes on. No script outlasts an interrupted command for long.
AWAIT_END = f"timeout 600 {STATUS} --wait || (($? == 124))"
# Run Command returns the first 24,000 characters, and the last matter more.
LOGS = f"(cat {BOOT_LOG}; journalctl -q -o short-iso -u 'fedfire-*' -n 1000) | tail -c 24000"
FINISHED = f"shopt -s nullglob; printf '%s\\n' {BUNDLE}/{CAMPAIGNS}/*/{SUMMARY_FILE}"

_AGENT_WORKS = "/run/fedfire-agent-works"
# An agent that starts before its new role's policy applies sleeps for up to half an hour.
_RESTART_AGENT = (
    f"for _ in {{1..20}}; do sleep 120; [[ -e {_AGENT_WORKS} ]] && exit; "
    "systemctl restart amazon-ssm-agent; done"
)


def user_data(member: StagedMember, bucket: str, region: str) -> str:
    """For cloud-init. It also restarts Systems Manager's agent until `boot_command` has arrived."""
    restart = shlex.join(["systemd-run", "bash", "-c", _RESTART_AGENT])
    return f"#!/bin/bash\n{restart}\n{_install(member, bucket, region)}"


def boot_command(member: StagedMember, bucket: str, region: str) -> str:
    """For Systems Manager, at each `up`."""
    return f"touch {_AGENT_WORKS}\n{_install(member, bucket, region)}"


def _install(member: StagedMember, bucket: str, region: str) -> str:
    facts = {
        "AWS_DEFAULT_REGION": region,
        "SOFTWARE": f"s3://{bucket}/{SOFTWARE}",
        "OWN_FILES": f"s3://{bucket}/{bundle_key(member.name)}",
        "BUNDLE": BUNDLE,
        "COMMAND": member.command,
        "ENVIRONMENT": f'FEDFIRE_OPTIONS="{shlex.join(member.options)}"',
        "LOG": BOOT_LOG,
    }
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in facts.items())
    return f"{exports}\n{Path(__file__).with_name('boot.sh').read_text()}"


def campaign(number: str) -> str:
    return f"tar --create --directory {BUNDLE}/{CAMPAIGNS}/{number} ."


def into_bucket(script: str, bucket: str, key: str, region: str) -> str:
    target = f"s3://{bucket}/{key}"
    return f"set -o pipefail; {script} | aws s3 cp --only-show-errors --region {region} - {target}"
