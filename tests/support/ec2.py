"""A deployment on moto with token bundles and a token wheel, which no instance will run."""

import secrets
from pathlib import Path

import pytest

from fedfire.core.storage import write_atomically, write_record
from fedfire.data.dataset.manifest import MANIFEST_FILE, Manifest
from tests.support.aws import mocked_aws

UP = ("up", "--data", "data", "--nodes", 1)
_NO_IMAGES = Manifest(images=[], skipped=[], warnings=[], near_duplicates=0, synthetic=True)


def _found(out, addresses, settings, *, server=None, **_):
    charter = secrets.token_bytes()
    for name in ("admin", *addresses, *["server"] * bool(server)):
        write_atomically(out / name / "charter.json", charter)
        write_atomically(out / name / "node.key", f"secret of {name}".encode())
        write_record(out / name / "data" / MANIFEST_FILE, _NO_IMAGES)


@pytest.fixture
def aws(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr("fedfire.deploy.staging.provision", _found)
    monkeypatch.setattr(
        "fedfire.deploy.ec2.deployment.build_wheel", lambda to: (to / "a.whl").touch()
    )
    monkeypatch.setattr("fedfire.deploy.ec2.retries.sleep", lambda seconds: None)
    write_record(tmp_path / "data" / MANIFEST_FILE, _NO_IMAGES)
    with mocked_aws(monkeypatch, capsys, tmp_path) as mocked:
        yield mocked


def local_leftovers():
    return list(Path("runs/deploy").glob("*"))


def running(aws):
    """By member. No member may have two."""
    pages = aws.ec2.get_paginator("describe_instances").paginate()
    pairs = [
        (next(t["Value"] for t in instance["Tags"] if t["Key"] == "fedfire:member"), instance)
        for instance in pages.search("Reservations[].Instances[?State.Name == 'running'][]")
    ]
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)
