"""One deployment's view of an AWS account: its clients, and the tags that mark what is its own."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from typing import Any

import boto3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, NoRegionError

from fedfire.core.errors import FedfireError
from fedfire.deploy.ec2.retries import describe_error

DEPLOYMENT = "fedfire:deployment"
FEDERATION = "fedfire:federation"
MEMBER = "fedfire:member"

_THROTTLED = Config(retries={"mode": "standard", "max_attempts": 10})


class AwsAccount:
    """The clients of one account and region, for the deployment of that ``name``."""

    def __init__(self, name: str, region: str | None) -> None:
        self.ec2 = boto3.client("ec2", region, config=_THROTTLED)
        self.name = name
        self.region = self.ec2.meta.region_name
        self.iam = boto3.client("iam", self.region, config=_THROTTLED)
        self.s3 = boto3.client("s3", self.region, config=_THROTTLED)
        self.ssm = boto3.client("ssm", self.region, config=_THROTTLED)
        caller = boto3.client("sts", self.region, config=_THROTTLED).get_caller_identity()
        self.number = caller["Account"]
        self.partition = caller["Arn"].split(":")[1]
        # Names of roles span regions, those of buckets accounts, and both are short.
        self.stem = f"fedfire-{digest(self.number, self.region, name)}"

    def tags(self, more: Mapping[str, str] | None = None) -> list[Any]:
        tags = {"Name": f"fedfire-{self.name}", DEPLOYMENT: self.name, **(more or {})}
        return [{"Key": key, "Value": value} for key, value in tags.items()]

    def tagging(self, *kinds: str, more: Mapping[str, str] | None = None) -> list[Any]:
        """Tags that come with the creation, so that no failure leaves a thing unmarked."""
        return [{"ResourceType": kind, "Tags": self.tags(more)} for kind in kinds]

    def owns(self, tags: Iterable[Mapping[str, object]]) -> bool:
        return tag(tags, DEPLOYMENT) == self.name

    def resources(
        self, operation: str, path: str, filters: Mapping[str, str] | None = None
    ) -> list[Any]:
        """This deployment's resources among those that EC2 describes."""
        return self.described(operation, path, {f"tag:{DEPLOYMENT}": self.name, **(filters or {})})

    def described(self, operation: str, path: str, filters: Mapping[str, str]) -> list[Any]:
        listed = [{"Name": name, "Values": [value]} for name, value in filters.items()]
        return every(self.ec2, operation, path, Filters=listed)


def every(client: Any, operation: str, path: str, **arguments: object) -> list[Any]:
    """What is at a JMESPath, on all pages."""
    pages = client.get_paginator(operation).paginate(**arguments)
    return [item for item in pages.search(path) if item is not None]


def tag(tags: Iterable[Mapping[str, object]], key: str) -> str:
    return next((str(pair["Value"]) for pair in tags if pair["Key"] == key), "")


def digest(*words: str) -> str:
    return sha256(" ".join(words).encode()).hexdigest()[:12]


@contextmanager
def explain_errors(remedy: str) -> Iterator[None]:
    """Turns what AWS or boto3 objects to into one sentence."""
    try:
        yield
    except NoRegionError:
        raise FedfireError("No AWS region is set; name one with --region.") from None
    except NoCredentialsError:
        raise FedfireError(
            "There are no AWS credentials; run `aws configure`, or set AWS_PROFILE."
        ) from None
    except ClientError as error:
        raise FedfireError(
            f"AWS refused {error.operation_name} ({describe_error(error)}); {remedy}."
        ) from None
    except (BotoCoreError, Boto3Error) as error:
        raise FedfireError(f"{str(error).rstrip('.')}; {remedy}.") from None
