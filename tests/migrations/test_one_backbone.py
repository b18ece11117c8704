"""What earlier releases stored with a copy of the backbone in each place opens, and shrinks."""

import shutil

import numpy as np
import pytest

from fedfire.federation.members.bundle import Bundle
from fedfire.migrations.bundles import migrate_bundle
from fedfire.migrations.folders import migrate_cache
from fedfire.migrations.models import migrate_models
from fedfire.training.runs.export import open_detector
from fedfire.watch.models.registry import registry_of
from tests.support.tiny import RELEASED, WEIGHTS

FORMATS = RELEASED.parent
SCENE = np.random.default_rng(0).integers(0, 256, (90, 120, 3), np.uint8)
TWO_STAGE = "6b73f85393ba99c1b4bb43b67fb9b91e171e5525a669c2266be310785572f9ee"
DOWNLOAD = "huggingface/hub/models--google--siglip-base-patch16-224/blobs/weights"


@pytest.fixture(autouse=True)
def small_files_are_linked(tmp_path, monkeypatch):
    monkeypatch.setattr("fedfire.core.linked_files.MIN_LINKED_BYTES", 0)
    monkeypatch.setattr("fedfire.migrations.m005_one_backbone.MIN_LINKED_BYTES", 0)
    monkeypatch.setenv("FEDFIRE_CACHE", str(tmp_path / "cache"))


def copy(sample, folder):
    return shutil.copytree(FORMATS / sample, folder)


def put(file, content=b"stored"):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    file.chmod(0o644)
    return file


def test_a_bundles_campaigns_come_to_share_its_backbone(tmp_path):
    bundle = copy("9761827/fixed/node-0", tmp_path / "bundle")
    expected = open_detector(bundle).predict(SCENE)
    migrate_bundle(Bundle(bundle))
    assert len({file.stat().st_ino for file in bundle.rglob("backbone.onnx")}) == 1
    assert open_detector(bundle).predict(SCENE) == expected


@pytest.mark.parametrize("release", ["109666e", "efe97e9"])
def test_kept_models_come_apart_and_answer_as_before(tmp_path, release):
    registry = registry_of(copy(f"{release}/watch", tmp_path / "state"))
    before = registry.active_model()
    migrate_models(registry)
    after = registry.active_model()
    assert not list(registry.folder.glob("*.onnx"))
    assert [file.read_bytes() for file in registry.folder.glob("backbones/*")] == [
        WEIGHTS.read_bytes()
    ]
    assert after.detector.look(SCENE).logits == before.detector.look(SCENE).logits
    assert (after.detector.info, after.calibrated) == (before.detector.info, before.calibrated)


def test_the_cache_loses_only_what_nothing_reads(tmp_path, monkeypatch):
    cache = tmp_path / "cache"
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path / "fedfire"))
    backbone = put(cache / f"backbones/{TWO_STAGE}.onnx")
    runs_copy = put(cache / "runs/7/backbone.onnx")
    users_download = put(tmp_path / "home/.cache" / DOWNLOAD)
    unread = [
        put(cache / f"detectors/{TWO_STAGE}.onnx"),
        put(cache / DOWNLOAD),
        put(tmp_path / "fedfire/.cache" / DOWNLOAD),
    ]
    migrate_cache()
    assert runs_copy.samefile(backbone)
    assert users_download.exists()
    assert not any(file.exists() for file in unread)
