"""The ``[ec2]`` table of a description."""

from typing import Annotated

from pydantic import Field, StringConstraints

from fedfire.toml_config import Table

Word = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]


class Ec2Settings(Table):
    """Without a region, the one of the AWS profile is used."""

    region: Word | None = None
    instance_type: Word = "m7i.large"
    disk_gb: int = Field(30, ge=8, le=16_384)
