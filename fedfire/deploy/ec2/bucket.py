"""The private bucket through which software and bundles go out, and results come back."""

import json
import tarfile
import tempfile
from pathlib import Path
from typing import Any

from fedfire.deploy.ec2.account import AwsAccount, digest, every
from fedfire.deploy.ec2.retries import eventually, ignoring

SOFTWARE = "software.tar"


def bundle_key(member: str) -> str:
    return f"{member}/bundle.tar"


def outbox_key(member: str, file: str = "*") -> str:
    return f"{member}/outbox/{file}"


def name_of(account: AwsAccount, federation: str) -> str:
    """The federation's keys are in it, so no stranger can guess the name and take it first."""
    return f"{account.stem}-{digest(federation)}"


def provide(account: AwsAccount, federation: str) -> str:
    s3 = account.s3
    name = name_of(account, federation)
    location: dict[str, Any] = {}
    if account.region != "us-east-1":  # That is the default, and may not be named.
        location["CreateBucketConfiguration"] = {"LocationConstraint": account.region}
    with ignoring("BucketAlreadyOwnedByYou"):
        eventually(lambda: s3.create_bucket(Bucket=name, **location), "OperationAborted")

    named = {"Bucket": name, **_expected_owner(account)}
    arn = f"arn:{account.partition}:s3:::{name}"
    only_tls = {
        "Effect": "Deny",
        "Principal": "*",
        "Action": "s3:*",
        "Resource": [arn, f"{arn}/*"],
        "Condition": {"Bool": {"aws:SecureTransport": "false"}},
    }
    private: Any = dict.fromkeys(
        ("BlockPublicAcls", "IgnorePublicAcls", "BlockPublicPolicy", "RestrictPublicBuckets"), True
    )
    encrypted: Any = {"Rules": [{"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "AES256"}}]}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [only_tls]})
    for call in (
        lambda: s3.put_bucket_tagging(**named, Tagging={"TagSet": account.tags()}),
        lambda: s3.put_public_access_block(**named, PublicAccessBlockConfiguration=private),
        lambda: s3.put_bucket_encryption(**named, ServerSideEncryptionConfiguration=encrypted),
        lambda: s3.put_bucket_policy(**named, Policy=policy),
    ):
        eventually(call, "NoSuchBucket", "OperationAborted")
    return name


def keys(account: AwsAccount, name: str) -> list[str]:
    """An object is whole, or is not listed."""
    return every(
        account.s3, "list_objects_v2", "Contents[].Key", Bucket=name, **_expected_owner(account)
    )


def upload(account: AwsAccount, name: str, key: str, folder: Path) -> None:
    with tempfile.TemporaryFile() as file:
        with tarfile.open(fileobj=file, mode="w") as archive:
            archive.add(folder, ".")
        file.seek(0)
        account.s3.upload_fileobj(file, name, key, _expected_owner(account))


def take(account: AwsAccount, name: str, key: str) -> bytes:
    named = {"Bucket": name, "Key": key, **_expected_owner(account)}
    content = account.s3.get_object(**named)["Body"].read()
    account.s3.delete_object(**named)
    return content


def remove(account: AwsAccount, federation: str) -> None:
    """Found by the VPC's tag, as a bucket has none of its own in its first moment."""
    s3 = account.s3
    name = name_of(account, federation)
    named = {"Bucket": name, **_expected_owner(account)}

    def empty_and_delete() -> None:
        for upload in every(s3, "list_multipart_uploads", "Uploads", **named):
            with ignoring("NoSuchUpload"):
                s3.abort_multipart_upload(**named, Key=upload["Key"], UploadId=upload["UploadId"])
        for key in keys(account, name):
            s3.delete_object(**named, Key=key)
        s3.delete_bucket(**named)

    with ignoring("NoSuchBucket"):
        eventually(empty_and_delete, "BucketNotEmpty", "OperationAborted")


def _expected_owner(account: AwsAccount) -> dict[str, Any]:
    return {"ExpectedBucketOwner": account.number}
