"""A role for each instance, which reaches its own files in the bucket and nobody else's."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from fedfire.deploy.ec2.account import MEMBER, AwsAccount, every
from fedfire.deploy.ec2.bucket import SOFTWARE, bundle_key, outbox_key
from fedfire.deploy.ec2.retries import eventually, ignoring

_POLICY = "member"
# What the agent needs for Run Command. AWS's AmazonSSMManagedInstanceCore would also let it read
# every parameter of the account.
_AGENT = [
    "ssm:UpdateInstanceInformation",
    "ssmmessages:CreateControlChannel",
    "ssmmessages:CreateDataChannel",
    "ssmmessages:OpenControlChannel",
    "ssmmessages:OpenDataChannel",
    "ec2messages:AcknowledgeMessage",
    "ec2messages:DeleteMessage",
    "ec2messages:FailMessage",
    "ec2messages:GetEndpoint",
    "ec2messages:GetMessages",
    "ec2messages:SendReply",
]


def provide(account: AwsAccount, member: str, bucket: str) -> str:
    """Returns the name of the role and of its instance profile."""
    iam = account.iam
    name = f"{account.stem}-{member}"
    path = _path(account)
    tags = account.tags({MEMBER: member})
    files = f"arn:{account.partition}:s3:::"
    trust = _document({"Action": "sts:AssumeRole", "Principal": {"Service": "ec2.amazonaws.com"}})
    policy = _document(
        {"Action": _AGENT, "Resource": "*"},
        {
            "Action": "s3:GetObject",
            "Resource": [f"{files}{bucket}/{key}" for key in (SOFTWARE, bundle_key(member))],
        },
        {"Action": "s3:PutObject", "Resource": f"{files}{bucket}/{outbox_key(member)}"},
    )

    with ignoring("EntityAlreadyExists"):
        iam.create_role(RoleName=name, Path=path, AssumeRolePolicyDocument=trust, Tags=tags)
    eventually(
        lambda: iam.put_role_policy(RoleName=name, PolicyName=_POLICY, PolicyDocument=policy)
    )
    with ignoring("EntityAlreadyExists"):
        iam.create_instance_profile(InstanceProfileName=name, Path=path, Tags=tags)
    with ignoring("LimitExceeded", "EntityAlreadyExists"):  # It has its one role already.
        eventually(
            lambda: iam.add_role_to_instance_profile(InstanceProfileName=name, RoleName=name)
        )
    return name


def remove(account: AwsAccount) -> None:
    iam = account.iam
    for profile in _of_deployment(account, "list_instance_profiles", "InstanceProfile"):
        named = {"InstanceProfileName": profile["InstanceProfileName"]}
        for role in profile["Roles"]:
            _delete(iam.remove_role_from_instance_profile, **named, RoleName=role["RoleName"])
        _delete(iam.delete_instance_profile, **named)
    for role in _of_deployment(account, "list_roles", "Role"):
        named = {"RoleName": role["RoleName"]}
        for policy in every(iam, "list_role_policies", "PolicyNames", **named):
            _delete(iam.delete_role_policy, **named, PolicyName=policy)
        # Systems Manager's Quick Setup attaches its own to the roles that it finds.
        for policy in every(iam, "list_attached_role_policies", "AttachedPolicies", **named):
            _delete(iam.detach_role_policy, **named, PolicyArn=policy["PolicyArn"])
        _delete(iam.delete_role, **named)


def _of_deployment(account: AwsAccount, operation: str, kind: str) -> Iterator[Any]:
    """IAM's lists leave the tags out, so each entry is asked for."""
    iam: Any = account.iam
    get = iam.get_role if kind == "Role" else iam.get_instance_profile
    for name in every(iam, operation, f"{kind}s[].{kind}Name", PathPrefix=_path(account)):
        with ignoring("NoSuchEntity"):
            found = get(**{f"{kind}Name": name})[kind]
            if name.startswith(account.stem) and account.owns(found.get("Tags", [])):
                yield found


def _delete(call: Callable[..., object], **arguments: str) -> None:
    with ignoring("NoSuchEntity"):
        eventually(partial(call, **arguments), "DeleteConflict")


def _path(account: AwsAccount) -> str:
    return f"/fedfire/{account.region}/{account.name}/"


def _document(*statements: dict[str, object]) -> str:
    allowed = [{"Effect": "Allow", **statement} for statement in statements]
    return json.dumps({"Version": "2012-10-17", "Statement": allowed})
