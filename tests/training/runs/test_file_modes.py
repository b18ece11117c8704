"""What training stores is closed to other local users; what a user asks for follows the umask."""

import os
import stat

import pytest

from fedfire.core.storage import write_record
from fedfire.data.dataset.manifest import MANIFEST_FILE, read_manifest
from fedfire.training.runs.folder import RunFolder
from fedfire.training.simulation.run import simulate
from tests.support.tiny import tiny_dataset, tiny_settings


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A run with composites, residuals and an empty cache, under the usual umask."""
    monkeypatch.setenv("FEDFIRE_CACHE", str(tmp_path / "cache"))
    before = os.umask(0o022)
    dataset = tiny_dataset(tmp_path)
    manifest = read_manifest(dataset)
    frames = [entry.model_copy(update={"kind": "frame"}) for entry in manifest.images]
    write_record(dataset / MANIFEST_FILE, manifest.model_copy(update={"images": frames}))
    settings = tiny_settings(rounds=1, composites=True, compression="top-k")
    simulate(dataset, tmp_path / "run", settings)
    yield tmp_path / "run"
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_runs_features_and_composites_are_private(run, tmp_path):
    campaign = RunFolder(tmp_path / "campaigns" / "1")
    campaign.append(RunFolder(run).records()[0])

    folders = [run, tmp_path / "cache", tmp_path / "campaigns"]
    stored = [*folders, *(path for folder in folders for path in folder.rglob("*"))]
    assert {".sqlite", ".jpg", ".safetensors", ".jsonl"} <= {path.suffix for path in stored}
    assert [path for path in stored if mode(path) & 0o077] == []


def test_exports_and_explanations_follow_the_umask(run, fedfire, tmp_path):
    picture = next((tmp_path / "scenes" / "fire").iterdir())
    assert fedfire("export", run, "--out", tmp_path / "out" / "detector.onnx")[0] == 0
    assert fedfire("explain", run, picture, "--out", tmp_path / "out")[0] == 0
    assert mode(tmp_path / "out") == 0o755
    assert [mode(path) for path in (tmp_path / "out").iterdir()] == [0o644, 0o644]
