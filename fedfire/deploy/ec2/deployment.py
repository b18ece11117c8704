"""Brings a deployment up and takes it down. Each step looks first, so either can be repeated."""

import logging
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fedfire.core.address import Address
from fedfire.core.storage import exclusively
from fedfire.deploy.config import DeploymentConfig
from fedfire.deploy.ec2 import bucket, instances, network, placement, remote, roles, scripts
from fedfire.deploy.ec2.account import AwsAccount
from fedfire.deploy.ec2.instances import Instance
from fedfire.deploy.ec2.ownership import folder_of, own_federation, refuse_name_clash, remember
from fedfire.deploy.packaging import CONSTRAINTS, UNITS, build_wheel, edge_requirements
from fedfire.deploy.staging import PORT, stage

log = logging.getLogger("fedfire.deploy")


def addresses(config: DeploymentConfig) -> dict[str, str]:
    """Known before anything exists, so that the bundles can be made first."""
    return {name: network.address(number) for number, name in enumerate(config.members)}


def up(account: AwsAccount, config: DeploymentConfig) -> list[Instance]:
    """Returns once every member answers. Whatever can fail for free comes first."""
    folder = folder_of(config)
    hosts = addresses(config)
    refuse_name_clash(account, folder, "use another --name")
    offered = placement.offerings(account, config.ec2)
    image = instances.current_image(account, offered[0].instance_type)
    members = stage(config, lambda name: str(Address(hosts[name], PORT)), folder)
    with exclusively(folder, _busy(folder)):
        software = _software(folder)
        federation = own_federation(folder)
        assert federation
        remember(account, folder)
        log.info("Setting up in %s. This costs money until `down`.", account.region)
        vpc = network.provide(account, federation, offered[0].zone, PORT)
        store = bucket.provide(account, federation)
        role = {member: roles.provide(account, member.name, store) for member in members}

        files = {bucket.bundle_key(member.name): member.bundle for member in members}
        files[bucket.SOFTWARE] = software
        for key in sorted(files.keys() - bucket.keys(account, store)):
            log.info("Uploading %s.", key)
            bucket.upload(account, store, key, files[key])

        def launch(offering: placement.Offering) -> list[Instance]:
            nonlocal vpc
            vpc = network.moved(account, vpc, federation, offering.zone)
            return [
                instances.provide(
                    account,
                    member.name,
                    image=image,
                    instance_type=offering.instance_type,
                    disk_gb=config.ec2.disk_gb,
                    network=vpc,
                    address=hosts[member.name],
                    role=role[member],
                    user_data=scripts.user_data(member, store, account.region),
                )
                for member in members
            ]

        launched = placement.launch_first_possible(account, offered, launch)
        boots = {}
        for member, instance in zip(members, launched, strict=True):
            log.info("%s is %s.", member.name, instance.id)
            boots[instance] = scripts.boot_command(member, store, account.region)
        log.info("Waiting for the instances to install fedfire.")
        remote.run_all(account, boots)
        remote.run_all(account, dict.fromkeys(boots, scripts.ANSWERS))
    return [replace(instance, state="running") for instance in boots]


def down(account: AwsAccount, config: DeploymentConfig, *, force: bool) -> bool:
    """Says whether there was a deployment. What costs most goes first, and the keys go last."""
    folder = folder_of(config)
    if not force:
        refuse_name_clash(account, folder, "if it is yours, add --force")
    federations = network.federations(account)
    staged_here = own_federation(folder)
    if staged_here:
        federations.add(staged_here)
    with exclusively(folder, _busy(folder)):
        log.info("Taking down %s in %s.", account.name, account.region)
        instances.remove(account)
        roles.remove(account)
        for federation in federations:
            bucket.remove(account, federation)
        network.remove(account)
        shutil.rmtree(folder)
    with suppress(OSError):  # Another target may have a folder beside it.
        folder.parent.rmdir()
    return bool(federations)


def _software(folder: Path) -> Path:
    """Gathered once, so that an instance that comes later runs what the others do."""
    software = folder / "software"
    if not software.exists():
        draft = folder / ".software"
        shutil.rmtree(draft, ignore_errors=True)
        shutil.copytree(UNITS, draft)
        shutil.copy(CONSTRAINTS, draft)
        (draft / "requirements.txt").write_text("\n".join(edge_requirements()))
        build_wheel(draft)
        draft.rename(software)
    return software


def _busy(folder: Path) -> str:
    return f"Another command is working on {folder}; wait for it."
