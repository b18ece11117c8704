"""Full and read-only disks: real mounts, in a namespace that only one idle process lives in."""

import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.folders import contents

PAGE = 4096


@pytest.fixture
def mounted(home):
    """Mounts something on ``home``, and gives the path to it."""

    def mount(options):
        script = f'mount {options} "$0" && echo mounted && cat'
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, home]
        pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
        holder = stack.enter_context(subprocess.Popen(command, **pipes))
        if not holder.stdout.readline():
            pytest.skip("needs a mount namespace")
        return Path(f"/proc/{holder.pid}/root{home}")

    with ExitStack() as stack:
        yield mount


def fill(disk, free_pages=0):
    (disk / "filler").write_bytes(bytes((os.statvfs(disk).f_bavail - free_pages) * PAGE))


WRITERS = [
    ("data prepare scenes --out", "dataset", "dataset/manifest.json"),
    ("export run --overwrite --out", "detector.onnx", "detector.onnx"),
    ("report run --no-pictures --out", "run/report.html", "run/report.html"),
]


@pytest.mark.parametrize(("command", "out", "file"), WRITERS)
def test_a_full_disk_is_named_and_the_earlier_file_stays(fedfire, mounted, command, out, file):
    disk = mounted("-t tmpfs -o size=64k none")
    (disk / file).parent.mkdir(exist_ok=True)
    earlier = Path(file).read_bytes() if Path(file).exists() else b"earlier"
    (disk / file).write_bytes(earlier)
    fill(disk)
    status, _, err = fedfire(*command.split(), disk / out)
    assert (status, (disk / file).read_bytes(), list(disk.rglob(".*"))) == (1, earlier, [])
    assert f"{disk / file}: No space left" in err


@pytest.mark.slow
def test_wherever_the_disk_fills_up_a_run_resumes_to_the_same_bytes(fedfire, mounted, simulation):
    # A node's carry is then larger than the checkpoint, so that it alone may not fit.
    simulation += ["--set", "hidden=64", "--set", "client-momentum=0.5", "--compression", "top-k"]
    simulation += ["--defense", "fedavg"]
    fedfire(*simulation, "--out", "whole")
    disk = mounted("-t tmpfs -o size=2m none")
    statuses = set()
    for free_pages in range(0, 40, 2):
        fill(disk, free_pages)
        status, _, err = fedfire(*simulation, "--out", disk / "run")
        assert not status or "No space left" in err.splitlines()[-1]
        statuses.add(status)
        (disk / "filler").unlink()
        assert fedfire(*simulation, "--out", disk / "run")[0] == 0
        assert contents(disk / "run") == contents(Path("whole"))
        shutil.rmtree(disk / "run")
    assert statuses == {0, 1}


def test_what_is_read_only_can_be_read_and_is_named_when_written_to(
    fedfire, mounted, simulation, monkeypatch
):
    disk = mounted('--bind -o ro "$0"')
    assert fedfire("predict", disk / "run", disk / "scenes/fire")[0] == 0
    assert fedfire("evaluate", disk / "run", disk / "dataset")[0] == 0
    assert fedfire("export", disk / "run", "--out", "own.onnx")[0] == 0
    assert fedfire("report", disk / "run", "--out", "own.html")[0] == 0
    for command, out, file in WRITERS:
        assert f"{disk / file}: Read-only" in fedfire(*command.split(), disk / out)[2]
    assert f"{disk / 'new'}: Read-only" in fedfire(*simulation, "--out", disk / "new")[2]
    monkeypatch.setenv("FEDFIRE_CACHE", str(disk / "another cache"))
    assert "set FEDFIRE_CACHE" in fedfire(*simulation, "--out", "new")[2]
