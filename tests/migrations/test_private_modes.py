"""What earlier releases left open to other local users is closed, once."""

import json
import stat

import pytest

from fedfire.federation.members.bundle import Bundle
from fedfire.migrations.bundles import migrate_bundle
from fedfire.migrations.folders import migrate_cache, migrate_watch_state
from tests.formats.samples import copy_of


def opened_to_all(folder):
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
    return folder


def open_to_others(folder):
    paths = (path for path in folder.rglob("*") if not path.is_symlink())
    return sorted(str(path.relative_to(folder)) for path in paths if path.stat().st_mode & 0o077)


@pytest.mark.parametrize("sample", ["0.2.0/console-state", "0.2.0/watch-state", "efe97e9/watch"])
def test_all_of_a_watchs_state_is_closed(tmp_path, sample):
    state = opened_to_all(copy_of(sample, tmp_path))
    migrate_watch_state(state)
    assert open_to_others(state) == []
    assert stat.S_IMODE((state / "standings.json").stat().st_mode) == 0o600
    before = json.loads((state / ".migrations/001_private_modes/modes.json").read_text())
    assert before["standings.json"] == "644"


def test_what_is_not_fedfires_or_was_opened_on_purpose_stays(tmp_path):
    state = copy_of("efe97e9/watch", tmp_path)
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared/photo.jpg").touch()
    (state / "notes.txt").touch()
    (state / "examples").symlink_to(tmp_path / "shared")
    migrate_watch_state(opened_to_all(tmp_path) / "watch")
    (state / "snapshots").chmod(0o750)
    migrate_watch_state(state)
    assert open_to_others(state) == ["notes.txt", "snapshots"]
    assert open_to_others(tmp_path / "shared") == ["photo.jpg"]


@pytest.mark.parametrize(
    "sample", ["9761827/fixed/server", "9761827/fixed/node-1", "9761827/upgraded/node-0"]
)
def test_a_bundles_state_and_data_set_are_closed(tmp_path, sample):
    bundle = opened_to_all(copy_of(sample, tmp_path))
    migrate_bundle(Bundle(bundle))
    assert [name for name in open_to_others(bundle) if name.startswith(("state", "data"))] == []


def test_the_caches_frames_and_features_are_closed(tmp_path, monkeypatch):
    monkeypatch.setenv("FEDFIRE_CACHE", str(tmp_path / "cache"))
    migrate_cache()
    assert not (tmp_path / "cache").exists()
    for name in ("frames/ab/0.jpg", "features-1/a.sqlite", "snapshots/hall.jpg", "backbones/a"):
        (tmp_path / "cache" / name).parent.mkdir(parents=True)
        (tmp_path / "cache" / name).touch()
    opened_to_all(tmp_path / "cache")
    migrate_cache()
    assert open_to_others(tmp_path / "cache") == ["backbones", "backbones/a"]
