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
    s3, name = account.s3, name_of(account, federation)
    # us-east-1 is the default, and may not be named.
    where: Any = {"CreateBucketConfiguration": {"LocationConstraint": account.region}}
    with ignoring("BucketAlreadyOwnedByYou"):
        eventually(
            lambda: s3.create_bucket(
                Bucket=name, **({} if account.region == "us-east-1" else where)
            ),
            "OperationAborted",
        )
    ours = {"Bucket": name, **_ours(account)}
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
        lambda: s3.put_bucket_tagging(**ours, Tagging={"TagSet": account.tags()}),
        lambda: s3.put_public_access_block(**ours, PublicAccessBlockConfiguration=private),
        lambda: s3.put_bucket_encryption(**ours, ServerSideEncryptionConfiguration=encrypted),
        lambda: s3.put_bucket_policy(**ours, Policy=policy),
    ):
        eventually(call, "NoSuchBucket", "OperationAborted")
    return name


def keys(account: AwsAccount, name: str) -> list[str]:
    """An object is whole, or is not listed."""
    return every(account.s3, "list_objects_v2", "Contents[].Key", Bucket=name, **_ours(account))


def upload(account: AwsAccount, name: str, key: str, folder: Path) -> None:
    with tempfile.TemporaryFile() as file:
        with tarfile.open(fileobj=file, mode="w") as archive:
            archive.add(folder, ".")
        file.seek(0)
        account.s3.upload_fileobj(file, name, key, _ours(account))


def take(account: AwsAccount, name: str, key: str) -> bytes:
    ours = {"Bucket": name, "Key": key, **_ours(account)}
    content = account.s3.get_object(**ours)["Body"].read()
    account.s3.delete_object(**ours)
    return content


def remove(account: AwsAccount, federation: str) -> None:
    """Found by the VPC's tag, as a bucket has none of its own in its first moment."""
    s3, name = account.s3, name_of(account, federation)
    ours = {"Bucket": name, **_ours(account)}

    def empty_and_delete() -> None:
        for upload in every(s3, "list_multipart_uploads", "Uploads", **ours):
            with ignoring("NoSuchUpload"):
                s3.abort_multipart_upload(**ours, Key=upload["Key"], UploadId=upload["UploadId"])
        for key in keys(account, name):
            s3.delete_object(**ours, Key=key)
        s3.delete_bucket(**ours)

    with ignoring("NoSuchBucket"):
        eventually(empty_and_delete, "BucketNotEmpty", "OperationAborted")


def _ours(account: AwsAccount) -> dict[str, Any]:
    return {"ExpectedBucketOwner": account.number}
