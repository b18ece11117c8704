"""What ``up`` makes, for people."""

from fedfire.cli.output import say, say_table
from fedfire.deploy.config import DeploymentConfig
from fedfire.deploy.ec2 import instances, network, placement
from fedfire.deploy.ec2.account import DEPLOYMENT, AwsAccount
from fedfire.deploy.ec2.deployment import addresses
from fedfire.deploy.ec2.ownership import folder_of, refuse_name_clash
from fedfire.deploy.staging import PORT


def say_plan(account: AwsAccount, config: DeploymentConfig) -> None:
    refuse_name_clash(account, folder_of(config), "use another --name")
    first = placement.offerings(account, config.ec2)[0]
    hosts = addresses(config)
    image = instances.current_image(account, first.instance_type)
    instance_ids = {instance.member: instance.id for instance in instances.find(account)}
    count = len(hosts)

    say(f"In account {account.number}, in {first.zone}, tagged {DEPLOYMENT}={account.name}:")
    say()
    say_table(
        ["what", "count", "about"],
        [
            ["VPC", 1, f"{network.BLOCK}, with a subnet and an internet gateway"],
            ["security group", 1, f"port {PORT} between members, and HTTPS outwards"],
            ["bucket", 1, "private and encrypted, for the wheel, the bundles and their images"],
            ["role", count, "each with an instance profile, and only its own files"],
            ["instance", count, f"{first.instance_type}, {image.name}"],
            ["disk", count, f"{config.ec2.disk_gb} GiB, encrypted"],
            ["public address", count, "to call out; it accepts no connection"],
        ],
        names=3,
    )
    say()
    rows = [[member, host, instance_ids.get(member, "new")] for member, host in hosts.items()]
    say_table(["member", "address", "instance"], rows, names=3)
    say()
    say("This costs money until `fedfire deploy ec2 down`, also after the training has ended.")
