"""The instances: one for each member, at an address that its peers' bundles already hold."""

from dataclasses import dataclass
from typing import Any

from fedfire.core.errors import FedfireError
from fedfire.deploy.ec2.account import MEMBER, AwsAccount, tag
from fedfire.deploy.ec2.network import Vpc
from fedfire.deploy.ec2.retries import NOT_FOUND, eventually, ignoring, wait_until

_CURRENT_IMAGE = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-"
# EC2 learns of a new instance profile late, and calls it an invalid value until then. An address is
# in use until its last instance has ended, or because of a launch that EC2 does not show yet.
_NOT_YET = (*NOT_FOUND, "InvalidParameterValue", "InvalidIPAddress.InUse", "IncorrectInstanceState")
_AT_ONCE = 100
_SECONDS_TO_END = 900


@dataclass(frozen=True)
class Ami:
    """The machine image that every instance is made from."""

    id: str
    name: str
    root_device: str


@dataclass(frozen=True)
class Instance:
    """One member's machine, as EC2 describes it."""

    id: str
    member: str
    type: str
    state: str
    address: str


def current_image(account: AwsAccount, instance_type: str) -> Ami:
    """Today's Amazon Linux for that type's processor."""
    kind: Any = instance_type
    (facts,) = account.ec2.describe_instance_types(InstanceTypes=[kind])["InstanceTypes"]
    processor = "arm64" if "arm64" in facts["ProcessorInfo"]["SupportedArchitectures"] else "x86_64"
    image = account.ssm.get_parameter(Name=_CURRENT_IMAGE + processor)["Parameter"]["Value"]
    (found,) = account.ec2.describe_images(ImageIds=[image])["Images"]
    return Ami(image, found["Name"], found["RootDeviceName"])


def find(account: AwsAccount, member: str = "*") -> list[Instance]:
    described = account.resources(
        "describe_instances", "Reservations[].Instances[]", {f"tag:{MEMBER}": member}
    )
    found = [_instance(entry) for entry in described if entry["State"]["Name"] != "terminated"]
    return sorted(found, key=lambda instance: (len(instance.member), instance.member))


def provide(
    account: AwsAccount,
    member: str,
    *,
    image: Ami,
    instance_type: str,
    disk_gb: int,
    network: Vpc,
    address: str,
    role: str,
    user_data: str,
) -> Instance:
    """No member gets two. boto3's client token covers its retries, and the address all else."""
    marks = {"Name": f"fedfire-{account.name}-{member}", MEMBER: member}
    disk = {"VolumeSize": disk_gb, "VolumeType": "gp3", "Encrypted": True}
    launch: Any = {
        "ImageId": image.id,
        "InstanceType": instance_type,
        "MinCount": 1,
        "MaxCount": 1,
        "UserData": user_data,
        "IamInstanceProfile": {"Name": role},
        "MetadataOptions": {"HttpTokens": "required", "HttpPutResponseHopLimit": 1},
        "BlockDeviceMappings": [
            {"DeviceName": image.root_device, "Ebs": disk | {"DeleteOnTermination": True}}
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

    return eventually(find_or_launch, *_NOT_YET)


def remove(account: AwsAccount) -> None:
    """Returns when they have ended, and with them their disks."""

    def terminate() -> bool:
        left = find(account)
        running = [instance.id for instance in left if instance.state != "shutting-down"]
        for first in range(0, len(running), _AT_ONCE):
            with ignoring(*NOT_FOUND):
                account.ec2.terminate_instances(InstanceIds=running[first : first + _AT_ONCE])
        return not left

    if not wait_until(terminate, _SECONDS_TO_END):
        raise FedfireError("Not every instance has ended yet; run `down` again in a while.")


def _instance(described: Any, member: str = "") -> Instance:
    return Instance(
        described["InstanceId"],
        member or tag(described["Tags"], MEMBER),
        described["InstanceType"],
        described["State"]["Name"],
        described.get("PrivateIpAddress", ""),
    )
