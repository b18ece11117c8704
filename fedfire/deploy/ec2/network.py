"""A VPC with one subnet, which can call out and which nobody outside can call."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from ipaddress import IPv4Network
from typing import Any

from fedfire.core.errors import FedfireError
from fedfire.deploy.ec2.account import FEDERATION, AwsAccount, tag
from fedfire.deploy.ec2.retries import NOT_FOUND, eventually, ignoring, poll, wait_until

BLOCK = IPv4Network("10.74.0.0/16")
ANYWHERE = "0.0.0.0/0"
HTTPS = 443

_FIRST_HOST = 10  # AWS keeps the first four addresses of a subnet.
_VPCS = ("describe_vpcs", "Vpcs")
_SUBNETS = ("describe_subnets", "Subnets")
_GATEWAYS = ("describe_internet_gateways", "InternetGateways")
_GROUPS = ("describe_security_groups", "SecurityGroups")


@dataclass(frozen=True)
class Vpc:
    """Where instances are launched: a subnet in a zone, and their security group."""

    subnet: str
    zone: str
    group: str


def address(number: int) -> str:
    return str(BLOCK[_FIRST_HOST + number])


def federations(account: AwsAccount) -> set[str]:
    """Whose keys the deployment of this name has. Its VPC is made first and removed last."""
    return {tag(vpc["Tags"], FEDERATION) for vpc in account.resources(*_VPCS)}


def current_zone(account: AwsAccount) -> str | None:
    """Where the subnet is, if there is one."""
    return next((subnet["AvailabilityZone"] for subnet in account.resources(*_SUBNETS)), None)


def provide(account: AwsAccount, federation: str, zone: str, port: int) -> Vpc:
    subnet = _subnet(account, federation, zone)
    vpc = subnet["VpcId"]
    table = _tag_defaults(account, vpc)
    gateway = _gateway(account, vpc)
    with ignoring("RouteAlreadyExists"):
        eventually(
            lambda: account.ec2.create_route(
                RouteTableId=table, DestinationCidrBlock=ANYWHERE, GatewayId=gateway
            )
        )
    return Vpc(subnet["SubnetId"], subnet["AvailabilityZone"], _group(account, vpc, port))


def moved(account: AwsAccount, vpc: Vpc, federation: str, zone: str) -> Vpc:
    """With its subnet in that zone. To move, the subnet must have no instances."""
    if vpc.zone == zone:
        return vpc
    _delete(account.ec2.delete_subnet, SubnetId=vpc.subnet)
    # Until it is gone, the old subnet would be taken for the new.
    wait_until(lambda: not current_zone(account))
    return replace(vpc, subnet=_subnet(account, federation, zone)["SubnetId"], zone=zone)


def remove(account: AwsAccount) -> None:
    ec2 = account.ec2
    for group in account.resources(*_GROUPS):
        if group["GroupName"] != "default":
            _delete(ec2.delete_security_group, GroupId=group["GroupId"])
    for gateway in account.resources(*_GATEWAYS):
        named = {"InternetGatewayId": gateway["InternetGatewayId"]}
        for attachment in gateway.get("Attachments", []):
            _delete(ec2.detach_internet_gateway, **named, VpcId=attachment["VpcId"])
        _delete(ec2.delete_internet_gateway, **named)
    for subnet in account.resources(*_SUBNETS):
        _delete(ec2.delete_subnet, SubnetId=subnet["SubnetId"])
    for vpc in account.resources(*_VPCS):
        _delete(ec2.delete_vpc, VpcId=vpc["VpcId"])


def _delete(call: Callable[..., object], **arguments: str) -> None:
    """An instance's network interface outlives it by a while."""
    with ignoring(*NOT_FOUND, "Gateway.NotAttached"):
        eventually(partial(call, **arguments), "DependencyViolation")


def _subnet(account: AwsAccount, federation: str, zone: str) -> Any:
    ec2 = account.ec2
    vpc = _first(account, _VPCS)
    if not vpc:
        marks = account.tagging("vpc", more={FEDERATION: federation})
        vpc = ec2.create_vpc(CidrBlock=str(BLOCK), TagSpecifications=marks)["Vpc"]
    create = partial(
        ec2.create_subnet,
        VpcId=vpc["VpcId"],
        CidrBlock=str(BLOCK),
        AvailabilityZone=zone,
        TagSpecifications=account.tagging("subnet"),
    )
    return eventually(
        lambda: _first(account, _SUBNETS) or create()["Subnet"],
        *NOT_FOUND,
        "InvalidSubnet.Conflict",
    )


def _first(
    account: AwsAccount, kind: tuple[str, str], filters: dict[str, str] | None = None
) -> Any:
    return next(iter(account.resources(*kind, filters)), None)


def _tag_defaults(account: AwsAccount, vpc: str) -> str:
    """Three things come and go with a VPC. Returns the first, its main route table."""

    def default(operation: str, path: str, key: str, value: str) -> str:
        filters = {"vpc-id": vpc, key: value}
        found = poll(lambda: account.described(operation, path, filters) or None)
        if not found:
            raise FedfireError(f"AWS does not show all of the new {vpc} yet; run `up` again.")
        return str(found[0])

    defaults = [
        default("describe_route_tables", "RouteTables[].RouteTableId", "association.main", "true"),
        default("describe_network_acls", "NetworkAcls[].NetworkAclId", "default", "true"),
        default("describe_security_groups", "SecurityGroups[].GroupId", "group-name", "default"),
    ]
    eventually(lambda: account.ec2.create_tags(Resources=defaults, Tags=account.tags()))
    return defaults[0]


def _gateway(account: AwsAccount, vpc: str) -> str:
    gateways = account.resources(*_GATEWAYS)
    if not gateways:
        marks = account.tagging("internet-gateway")
        gateways = [account.ec2.create_internet_gateway(TagSpecifications=marks)["InternetGateway"]]
    # A creation that boto3 repeated can have made two.
    gateway = max(gateways, key=lambda found: bool(found.get("Attachments")))
    name: str = gateway["InternetGatewayId"]
    with ignoring("Resource.AlreadyAssociated"):
        eventually(lambda: account.ec2.attach_internet_gateway(InternetGatewayId=name, VpcId=vpc))
    return name


def _group(account: AwsAccount, vpc: str, port: int) -> str:
    ec2 = account.ec2
    where = {"vpc-id": vpc, "group-name": "members"}

    def find_or_create() -> Any:
        return _first(account, _GROUPS, where) or ec2.create_security_group(
            GroupName="members",
            Description="fedfire: open only between members",
            VpcId=vpc,
            TagSpecifications=account.tagging("security-group"),
        )

    group: str = eventually(find_or_create, *NOT_FOUND, "InvalidGroup.Duplicate")["GroupId"]
    world = {"IpRanges": [{"CidrIp": ANYWHERE}]}
    members = {"UserIdGroupPairs": [{"GroupId": group}]}

    def allow(authorize: Callable[..., object], to: int, whom: Any) -> None:
        rule = {"IpProtocol": "tcp", "FromPort": to, "ToPort": to, **whom}
        marks = account.tagging("security-group-rule")
        with ignoring("InvalidPermission.Duplicate"):
            eventually(
                lambda: authorize(GroupId=group, IpPermissions=[rule], TagSpecifications=marks)
            )

    allow(ec2.authorize_security_group_ingress, port, members)
    allow(ec2.authorize_security_group_egress, port, members)
    allow(ec2.authorize_security_group_egress, HTTPS, world)
    everything: Any = {"IpProtocol": "-1", **world}
    with ignoring("InvalidPermission.NotFound"):
        eventually(
            lambda: ec2.revoke_security_group_egress(GroupId=group, IpPermissions=[everything]),
            "InvalidGroup.NotFound",
        )
    return group
