"""Interruptions, rivals, moves and damage."""

import shlex
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import onnx
import pytest

from fedfire.data.dataset.manifest import read_manifest
from fedfire.data.dataset.scan import scan
from fedfire.model.backbones.backbone import Backbone
from fedfire.model.backbones.cache import cached_features
from fedfire.model.backbones.catalogue import obtain_backbone
from fedfire.rounds.client_state import ClientStateFile
from fedfire.training.runs.folder import RunFolder
from tests.support.folders import contents
from tests.support.pictures import save
from tests.support.tiny import RELEASED, WEIGHTS


def started(*words):
    command = [sys.executable, "-m", "fedfire", *words]
    return subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job ignores the signal, and would hand that down.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


@pytest.mark.slow
def test_a_run_keeps_out_a_second_writer_and_ends_quietly_on_ctrl_c(fedfire, home, simulation):
    endless = [*simulation, "--rounds", "1000000", "--out", "long"]
    with started(*endless) as first:
        try:
            assert any("Round 2" in line for line in first.stderr)
            assert "Another command is writing" in fedfire(*endless, "--overwrite")[2]
            assert fedfire("report", "long")[0] == 0
            assert "is unfinished" in fedfire("export", "long")[2]
            assert fedfire(*simulation, "--out", "beside")[0] == 0
        finally:
            first.send_signal(signal.SIGINT)
        assert "Traceback" not in first.stderr.read()
    assert first.returncode == 130
    assert RunFolder(home / "long").state().round >= 2


@pytest.mark.slow
def test_two_commands_fill_one_cache(home, simulation, monkeypatch):
    monkeypatch.setenv("FEDFIRE_CACHE", str(home / "empty cache"))
    for rival in [started(*simulation, "--out", name) for name in ("one", "two")]:
        _, err = rival.communicate()
        assert rival.returncode == 0, err
    assert contents(home / "one") == contents(home / "two")


def test_moved_images_are_named_and_the_remedy_keeps_the_splits(
    fedfire, home, simulation, monkeypatch
):
    fedfire(*simulation, "--out", "before")
    (home / "new disk").mkdir()
    moved = (home / "scenes").rename(home / "new disk/scenes")
    fedfire("report", "run")
    assert "the file has moved" in Path("run/report.html").read_text()
    monkeypatch.setenv("FEDFIRE_CACHE", str(home / "empty cache"))
    for words in ([*simulation, "--out", "after"], ["evaluate", "run", "dataset"]):
        assert "run `fedfire data prepare` on them with the same --out" in fedfire(*words)[2]
    assert fedfire("data", "prepare", moved, "--out", "dataset")[0] == 0
    assert fedfire(*simulation, "--out", "after")[0] == 0
    assert contents(home / "after") == contents(home / "before")


def test_a_suggested_command_works_with_spaces_in_its_paths(fedfire, home):
    out = fedfire("export", home / "run", "--out", home / "it's mine.onnx")[1]
    words = shlex.split(out.splitlines()[-1])[2:-1]
    assert fedfire(*words, home / "scenes/fire/scene-0000.png")[0] == 0


@pytest.mark.parametrize(
    "change",
    ["substr(vector, 1, 96)", "zeroblob(100)", "NULL", "'text'", "substr(vector, 9)"],
    ids=["as the first release stored it", "zeros", "null", "text", "cut"],
)
def test_no_change_to_a_cached_value_changes_a_feature(home, change):
    backbone = Backbone(WEIGHTS)
    images = read_manifest(home / "dataset").images[:5]
    true = cached_features(backbone, images)
    with closing(sqlite3.connect(next(home.rglob("*.sqlite")))) as database, database:
        database.execute(f"UPDATE features SET vector = {change}")
    assert (cached_features(backbone, images) == true).all()


def test_a_damaged_backbone_in_the_cache_is_exported_again(tmp_path, monkeypatch):
    monkeypatch.setenv("FEDFIRE_CACHE", str(tmp_path))
    exporter = Mock(**{"export_backbone.return_value": WEIGHTS.read_bytes()})
    for needs_torch in ("networks", "tracing"):
        monkeypatch.setitem(sys.modules, f"fedfire.model.backbones.{needs_torch}", exporter)
    path = obtain_backbone("mobilenet-v2", "pyramid").path
    path.write_bytes(path.read_bytes()[:1000])
    assert obtain_backbone("mobilenet-v2", "pyramid").path.read_bytes() == WEIGHTS.read_bytes()
    obtain_backbone("mobilenet-v2", "pyramid")
    assert exporter.export_backbone.call_count == 2


def test_a_detector_that_could_never_raise_an_alarm_is_refused(fedfire, home):
    fedfire("export", "run", "--out", "bad.onnx")
    model = onnx.load("bad.onnx")
    bias = next(tensor for tensor in model.graph.initializer if tensor.name == "head/b2")
    bias.raw_data = np.float32("nan").tobytes()
    onnx.save(model, "bad.onnx")
    status, out, err = fedfire("predict", "bad.onnx", "scenes")
    assert (status, out) == (1, "")
    assert "bad.onnx is damaged" in err
    assert fedfire("export", "bad.onnx", "--out", "copy.onnx")[0] == 1
    assert not Path("copy.onnx").exists()


def test_a_node_goes_on_without_a_damaged_carry(tmp_path, caplog):
    (tmp_path / "carry").write_bytes(b"junk")
    assert ClientStateFile(tmp_path / "carry").load(3) == {}
    assert "carry is damaged" in caplog.text


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("küche 👨‍🔬 ✅.png", "küche 👨‍🔬 ✅.png,1"),
        ("a b.png", "a\N{NO-BREAK SPACE}b.png,1"),
        ("a.png", "a.png,1.00E+00"),
    ],
)
def test_rows_as_spreadsheets_save_them(tmp_path, name, row):
    (save(tmp_path, [name]) / "labels.csv").write_text(f"file,label\n{row}\n")
    assert [(found.path.name, found.label) for found in scan([tmp_path]).found] == [(name, "fire")]


def test_a_record_that_a_full_disk_cut_short_does_not_spoil_the_next(tmp_path):
    """A node's campaign is never rewound."""
    folder = RunFolder(tmp_path)
    record = RunFolder(RELEASED / "finished").records()[0]
    folder.append(record)
    with (tmp_path / "rounds.jsonl").open("a") as file:
        file.write('{"format":1,"rou')
    folder.append(record)
    assert folder.records() == [record] * 2
