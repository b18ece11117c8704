"""The ``[ec2]`` table of a description."""

from pydantic import Field

from fedfire.tables import Table


class Ec2Settings(Table):
    """Without a region, the one of the AWS profile is used."""

    region: str | None = None
    instance_type: str = "m7i.large"
    disk_gb: int = Field(30, ge=8, le=16_384)
