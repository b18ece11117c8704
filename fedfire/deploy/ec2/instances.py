"""The instances: one for each member, at an address that its peers' bundles already hold."""

from dataclasses import dataclass
from typing import Any

from fedfire.deploy.ec2.account import MEMBER, Account, every, tag
from fedfire.deploy.ec2.network import Vpc
from fedfire.deploy.ec2.retries import NOT_FOUND, attempts, eventually, ignoring
from fedfire.deploy.ec2.settings import Ec2Settings
from fedfire.errors import FedfireError

_CURRENT_IMAGE = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-"
# EC2 learns of a new profile late. An address is in use until its last instance has ended, or
# because a launch went through that EC2 does not show yet.
_NOT_YET = (
    f"{NOT_FOUND}|InvalidIPAddress.InUse|IncorrectInstanceState"
    "|InvalidParameterValue: .*IAM Instance Profile"
)
_AT_ONCE = 100


@dataclass(frozen=True)
class LaunchConfig:
    """What every instance is made from."""

    settings: Ec2Settings
    image: str
    image_name: str
    root_device: str
    zone: str


@dataclass(frozen=True)
class Instance:
    id: str
    member: str
    type: str
    state: str
    address: str


def choose(account: Account, settings: Ec2Settings) -> LaunchConfig:
    """Today's Amazon Linux for the instance type's processor, and a zone that has that type."""
    kind: Any = settings.instance_type
    offers = every(
        account.ec2,
        "describe_instance_type_offerings",
        "InstanceTypeOfferings[].Location",
        LocationType="availability-zone",
        Filters=[{"Name": "instance-type", "Values": [kind]}],
    )
    # Local Zones, which have longer names, cost more.
    if not (zones := [zone for zone in offers if zone[:-1] == account.region]):
        raise FedfireError(
            f"{account.region} offers no instance type {kind!r}; choose another type or region."
        )
    (facts,) = account.ec2.describe_instance_types(InstanceTypes=[kind])["InstanceTypes"]
    processor = "arm64" if "arm64" in facts["ProcessorInfo"]["SupportedArchitectures"] else "x86_64"
    image = account.ssm.get_parameter(Name=_CURRENT_IMAGE + processor)["Parameter"]["Value"]
    (found,) = account.ec2.describe_images(ImageIds=[image])["Images"]
    return LaunchConfig(settings, image, found["Name"], found["RootDeviceName"], min(zones))


def find(account: Account, member: str = "*") -> list[Instance]:
    described = account.own(
        "describe_instances", "Reservations[].Instances[]", {f"tag:{MEMBER}": member}
    )
    found = [_instance(one) for one in described if one["State"]["Name"] != "terminated"]
    return sorted(found, key=lambda instance: (len(instance.member), instance.member))


def provide(
    account: Account,
    machine: LaunchConfig,
    network: Vpc,
    member: str,
    *,
    address: str,
    role: str,
    boot_script: str,
) -> Instance:
    """No member gets two. boto3's client token covers its retries, and the address all else."""
    marks = {"Name": f"fedfire-{account.name}-{member}", MEMBER: member}
    disk = {"VolumeSize": machine.settings.disk_gb, "VolumeType": "gp3", "Encrypted": True}
    launch: Any = {
        "ImageId": machine.image,
        "InstanceType": machine.settings.instance_type,
        "MinCount": 1,
        "MaxCount": 1,
        "UserData": boot_script,
        "IamInstanceProfile": {"Name": role},
        "MetadataOptions": {"HttpTokens": "required", "HttpPutResponseHopLimit": 1},
        "BlockDeviceMappings": [
            {"DeviceName": machine.root_device, "Ebs": disk | {"DeleteOnTermination": True}}
        ],
        "NetworkInterfaces": [
            {
                "DeviceIndex": 0,
                "SubnetId": network.subnet,
                "Groups": [network.group],
                "PrivateIpAddress": address,
                "AssociatePublicIpAddress": True,  # To call out without a NAT gateway.
                "DeleteOnTermination": True,
            }
        ],
        "TagSpecifications": account.tagging("instance", "volume", "network-interface", more=marks),
    }

    def find_or_launch() -> Instance:
        for instance in find(account, member):
            if instance.state in {"stopping", "stopped"}:
                account.ec2.start_instances(InstanceIds=[instance.id])
            if instance.state != "shutting-down":
                return instance
        return _instance(account.ec2.run_instances(**launch)["Instances"][0], member)

    return eventually(find_or_launch, _NOT_YET)


def remove(account: Account) -> None:
    """Returns when they have ended, and with them their disks."""
    for _ in attempts(900):
        if not (left := find(account)):
            return
        running = [instance.id for instance in left if instance.state != "shutting-down"]
        for first in range(0, len(running), _AT_ONCE):
            with ignoring(NOT_FOUND):
                account.ec2.terminate_instances(InstanceIds=running[first : first + _AT_ONCE])
    raise FedfireError(f"{left[0].id} has not ended yet; run `down` again in a while.")


def _instance(described: Any, member: str = "") -> Instance:
    return Instance(
        described["InstanceId"],
        member or tag(described["Tags"], MEMBER),
        described["InstanceType"],
        described["State"]["Name"],
        described.get("PrivateIpAddress", ""),
    )
