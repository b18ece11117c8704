"""Finds an instance type and a zone in which AWS will launch all members."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from botocore.exceptions import ClientError

from fedfire.core.errors import FedfireError
from fedfire.deploy.config import FREE_PLAN_TYPE, Ec2Settings
from fedfire.deploy.ec2 import instances, network
from fedfire.deploy.ec2.account import AwsAccount, every
from fedfire.deploy.ec2.instances import Instance
from fedfire.deploy.ec2.retries import describe_error, error_code

_NO_CAPACITY = {"InsufficientInstanceCapacity", "Unsupported"}
_TYPE_REFUSED = "InvalidParameterCombination"  # As on a free plan.

log = logging.getLogger("fedfire.deploy")


@dataclass(frozen=True)
class Offering:
    """An instance type that AWS offers in a zone."""

    instance_type: str
    zone: str


def offerings(account: AwsAccount, settings: Ec2Settings) -> list[Offering]:
    """In the order to try them: by type, and with the zone that has the subnet first."""
    found = []
    subnet_zone = network.current_zone(account)
    for kind in settings.instance_types:
        filters: Any = [{"Name": "instance-type", "Values": [kind]}]
        zones = every(
            account.ec2,
            "describe_instance_type_offerings",
            "InstanceTypeOfferings[].Location",
            LocationType="availability-zone",
            Filters=filters,
        )
        zones.sort(key=lambda zone: (zone != subnet_zone, zone))
        # Local Zones, which have longer names, cost more.
        found += [Offering(kind, zone) for zone in zones if zone[:-1] == account.region]
    if not found:
        raise FedfireError(
            f"{account.region} offers no instance type {settings.instance_types[0]!r}; "
            "choose another type or region."
        )
    return found


def launch_first_possible(
    account: AwsAccount, offered: list[Offering], launch: Callable[[Offering], list[Instance]]
) -> list[Instance]:
    """Members share one subnet, so a change of zone ends the instances that are there.

    That costs nothing if they are new, as no campaign begins before all members are up. Once an
    earlier command's instances exist, the zone stays.
    """
    fixed_zone = network.current_zone(account) if instances.find(account) else None
    possible = [Offering(offer.instance_type, fixed_zone or offer.zone) for offer in offered]
    left = list(dict.fromkeys(possible))
    while True:
        offering, *left = left
        try:
            return launch(offering)
        except ClientError as error:
            if error_code(error) == _TYPE_REFUSED:
                left = [offer for offer in left if offer.instance_type != offering.instance_type]
                remedy = f"on a free plan, use --instance-type {FREE_PLAN_TYPE}"
            elif error_code(error) in _NO_CAPACITY:
                remedy = "try again later, or with another --instance-type"
            else:
                raise
            what = f"{offering.instance_type} in {offering.zone} ({describe_error(error)})"
        if not fixed_zone:
            instances.remove(account)
        if not left:
            raise FedfireError(f"AWS refused {what}; {remedy}, or run `down` to stop paying.")
        log.warning("AWS refused %s. Trying %s in %s.", what, left[0].instance_type, left[0].zone)
