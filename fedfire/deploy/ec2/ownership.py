"""Ties a deployment's keys on this machine to one account and region, and to what is there."""

from pathlib import Path

from fedfire.core.errors import FedfireError
from fedfire.core.storage import Record, read_record, write_record
from fedfire.deploy.config import DeploymentConfig
from fedfire.deploy.ec2 import network
from fedfire.deploy.ec2.account import AwsAccount
from fedfire.deploy.staging import admin_bundle, staged
from fedfire.federation.members.bundle import Bundle

_PLACE = "place.json"


class AccountRecord(Record):
    """The account and the region of the first `up`."""

    account: str
    region: str


def folder_of(config: DeploymentConfig) -> Path:
    return config.folder("ec2")


def open_account(config: DeploymentConfig) -> AwsAccount:
    """In the region of the first ``up``, as `down` would find nothing in another."""
    path = folder_of(config) / _PLACE
    place = read_record(path, AccountRecord) if path.exists() else None
    region = config.ec2.region or (place.region if place else None)
    account = AwsAccount(config.name, region)
    if place and (place.account, place.region) != (account.number, account.region):
        raise FedfireError(
            f"{config.name} is in account {place.account} in {place.region}, not in "
            f"{account.number} in {account.region}; go there, or use another --name."
        )
    return account


def remember(account: AwsAccount, folder: Path) -> None:
    write_record(folder / _PLACE, AccountRecord(account=account.number, region=account.region))


def own_federation(folder: Path) -> str | None:
    return Bundle(admin_bundle(folder)).founding_digest if staged(folder) else None


def refuse_name_clash(account: AwsAccount, folder: Path, remedy: str) -> None:
    """A colleague may have used the same name in the same account."""
    if network.federations(account) - {own_federation(folder)}:
        raise FedfireError(
            f"{account.region} has a deployment named {account.name} whose keys are not in "
            f"{folder}; {remedy}."
        )
