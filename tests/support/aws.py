"""AWS as moto plays it, with the faults and delays of the real one on demand."""

import logging
import os
import sys
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from functools import cache
from types import SimpleNamespace
from uuid import uuid4

import boto3
import pytest
from botocore.exceptions import ClientError
from moto import mock_aws

from fedfire.cli.main import main

REGION = "eu-west-1"
_IMAGES = {
    f"/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-{processor}": processor
    for processor in ("x86_64", "arm64")
}
_session = cache(boto3.Session)  # It keeps the parsed service models.
_LISTS = {
    "describe_vpcs": "Vpcs[].[VpcId, Tags]",
    "describe_subnets": "Subnets[].[SubnetId, Tags]",
    "describe_route_tables": "RouteTables[].[RouteTableId, Tags, Routes]",
    "describe_internet_gateways": "InternetGateways[].[InternetGatewayId, Tags, Attachments]",
    "describe_security_groups": "SecurityGroups[].[GroupId, Tags, IpPermissions]",
    "describe_network_interfaces": "NetworkInterfaces[].[NetworkInterfaceId, TagSet]",
    "describe_volumes": "Volumes[].[VolumeId, Tags]",
    "describe_instances": "Reservations[].Instances[?State.Name != 'terminated'][]"
    ".[InstanceId, Tags, State]",
}


@cache
def _client(service, region=REGION):
    return _session().client(service, region)


def refusal(code, message="injected"):
    return ClientError({"Error": {"Code": code, "Message": message}}, "Operation")


def _matches(name, patterns):
    return any(
        fnmatch(name, one) for one in ([patterns] if isinstance(patterns, str) else patterns)
    )


class Aws:
    """``before`` and ``after`` are called around each of the product's calls, with its name and
    arguments. They may raise, and an answer of ``before`` stands in for moto's."""

    def __init__(self, monkeypatch, capsys):
        self._monkeypatch, self._capsys = monkeypatch, capsys
        self.calls, self.before, self.after = [], [], []
        self.ec2, self.iam, self.s3 = map(_client, ("ec2", "iam", "s3"))
        self.page_sizes, self._clients = {}, {}
        monkeypatch.setattr(boto3, "client", self._watched_client)

    def __call__(self, *arguments):
        """Runs ``fedfire deploy ec2``, and gives its status, output and errors."""
        self._monkeypatch.setattr(sys, "argv", ["fedfire", "deploy", "ec2", *map(str, arguments)])
        self.calls.clear()
        with pytest.raises(SystemExit) as stop:
            main()
        logging.getLogger("fedfire").handlers.clear()
        out, err = self._capsys.readouterr()
        code = stop.value.code
        return (1, out, err + code) if isinstance(code, str) else (code or 0, out, err)

    def succeed(self, *arguments):
        status, out, err = self(*arguments)
        assert status == 0, err
        return out

    def sent(self, operation):
        return [arguments for name, arguments in self.calls if name == operation]

    def allows(self, instance, action, bucket, key):
        """Whether the instance's role may do that in S3."""
        name = instance["IamInstanceProfile"]["Arn"].rpartition("/")[2]
        (role,) = self.iam.get_instance_profile(InstanceProfileName=name)["InstanceProfile"][
            "Roles"
        ]
        named = {"RoleName": role["RoleName"]}
        assert not self.iam.list_attached_role_policies(**named)["AttachedPolicies"]
        return any(
            _matches(f"s3:{action}", rule["Action"])
            and _matches(f"arn:aws:s3:::{bucket}/{key}", rule["Resource"])
            for policy in self.iam.list_role_policies(**named)["PolicyNames"]
            for rule in self.iam.get_role_policy(**named, PolicyName=policy)["PolicyDocument"][
                "Statement"
            ]
        )

    def inventory(self):
        """Everything in the account, whatever its tags, as {id: [tags, details...]}."""
        things = {}
        for operation, path in _LISTS.items():
            pages = self.ec2.get_paginator(operation).paginate()
            things |= {name: rest for name, *rest in pages.search(path)}
        for acl in self.ec2.describe_network_acls()["NetworkAcls"]:
            if acl["VpcId"] in things or not acl["IsDefault"]:  # AWS deletes it with its VPC.
                things[acl["NetworkAclId"]] = [acl["Tags"]]
        for role in self.iam.list_roles()["Roles"]:
            named = {"RoleName": role["RoleName"]}
            policies = self.iam.list_role_policies(**named)["PolicyNames"]
            things[role["Arn"]] = [self.iam.list_role_tags(**named)["Tags"], policies]
        for profile in self.iam.list_instance_profiles()["InstanceProfiles"]:
            found = self.iam.get_instance_profile(
                InstanceProfileName=profile["InstanceProfileName"]
            )
            things[profile["Arn"]] = [found["InstanceProfile"].get("Tags"), len(profile["Roles"])]
        for name in (bucket["Name"] for bucket in self.s3.list_buckets()["Buckets"]):
            objects = self.s3.list_objects_v2(Bucket=name).get("Contents", [])
            things[name] = [None, [entry["Key"] for entry in objects]]
            with suppress(ClientError):
                things[name][0] = self.s3.get_bucket_tagging(Bucket=name)["TagSet"]
        return things

    def _watched_client(self, service, region=None, **options):
        if (service, region) not in self._clients:
            client = self._clients[service, region] = _session().client(service, region, **options)
            client.meta.events.register("provide-client-params", self._note)
            client.meta.events.register("before-call", self._before)
            client.meta.events.register("after-call", self._after)
        return self._clients[service, region]

    def _note(self, params, model, context, **_):
        params |= self.page_sizes.get(model.name, {})
        context["call"] = model.name, dict(params)
        self.calls.append(context["call"])

    def _before(self, context, **_):
        answers = [hook(*context["call"]) for hook in self.before]
        answers.append(self._fill_gaps(*context["call"], context["client_region"]))
        answer = next((answer for answer in answers if answer is not None), None)
        return None if answer is None else (SimpleNamespace(status_code=200), answer)

    def _after(self, context, parsed, **_):
        for hook in self.after:
            hook(*context["call"], parsed)

    def _fill_gaps(self, operation, arguments, region):
        if operation == "PutBucketPolicy":  # moto would ignore its condition, and deny everything.
            return {}
        if operation == "GetParameter":  # moto lacks those of Amazon Linux 2023.
            processor = _IMAGES[arguments["Name"]]
            image = _client("ec2", region).register_image(
                Name=f"al2023-{processor}-{uuid4().hex[:8]}"
            )
            return {"Parameter": {"Value": image["ImageId"]}}
        return None


@contextmanager
def mocked_aws(monkeypatch, capsys, folder):
    """No profile, endpoint or credential of this machine is seen."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_DEFAULT_REGION": REGION,
        "MOTO_EC2_LOAD_DEFAULT_AMIS": "false",
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(folder)
    with mock_aws():
        yield Aws(monkeypatch, capsys)
