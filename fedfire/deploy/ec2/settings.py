"""The ``[ec2]`` table of a description."""

from typing import Annotated

from pydantic import Field, StringConstraints

from fedfire.core.toml_config import Table

USUAL_TYPE, FREE_PLAN_TYPE = "m7i.large", "m7i-flex.large"

Word = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]


class Ec2Settings(Table):
    """Without a region, the one of the AWS profile is used."""

    region: Word | None = None
    instance_type: Word | None = None
    disk_gb: int = Field(30, ge=8, le=16_384)

    @property
    def instance_types(self) -> list[str]:
        """To try in turn. They have the same processor, so one image serves them all."""
        return [self.instance_type] if self.instance_type else [USUAL_TYPE, FREE_PLAN_TYPE]
