"""A federation that release efe97e9 founds and runs, whose members are upgraded one at a time."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from fedfire.core.errors import FedfireError
from fedfire.core.storage import write_record
from fedfire.federation.fixed.client import summarize_federation
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.watch_report import REPORT_FILE, WatchReport, WatchSummary
from fedfire.training.runs.folder import RunFolder
from tests.support.fixed import wait
from tests.support.superlink import free_port
from tests.support.tiny import RELEASED, WEIGHTS, tiny_dataset

ROOT, RELEASE = Path(__file__).parents[2], "efe97e9"
MODEL = RELEASED.with_name(RELEASE) / "finished"

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs the history back to {RELEASE}")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


class Members:
    def __init__(self, folder):
        self.folder, self.processes = folder, {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in list(self.processes):
            self.stop(name)

    def start(self, code, *arguments, **options):
        environment = os.environ | {"PYTHONPATH": str(code)}
        command = [sys.executable, "-m", "fedfire", *map(str, arguments)]
        return subprocess.Popen(command, cwd=code, env=environment, **options)

    def call(self, code, *arguments):
        assert self.start(code, "federation", *arguments).wait() == 0

    def run(self, code, *names):
        for name in names:
            self.stop(name)
            kind = "server" if name == "server" else "node"
            self.processes[name] = self.start(code, kind, self.folder / name)

    def stop(self, name):
        if process := self.processes.pop(name, None):
            process.terminate()
            process.wait()

    def records(self, name, campaign=1):
        return RunFolder(self.folder / name / f"state/campaigns/{campaign:06}").records()

    def await_round_of(self, names, witness, campaign=1):
        """One that began after this call, with an update from each of them."""
        known = len(self.records(witness, campaign)) + 1
        wait(lambda: any(r.admitted == names for r in self.records(witness, campaign)[known:]))


def found(members, release, tmp_path, *options):
    settings = ["--set", "rounds=10000", "--set", "hidden=16", "--set", "defense=median"]
    data = ["--dataset", tiny_dataset(tmp_path), "--weights", WEIGHTS]
    members.call(release, "init", members.folder, *options, *settings, *data)
    return members.folder / "admin"


def test_peers_train_on_and_then_take_new_rules_and_another_model(release, tmp_path, fedfire):
    names = [f"node-{number}" for number in range(4)]
    with Members(tmp_path / "f") as members:
        seats = [f"--node={name}=127.0.0.1:{free_port()}" for name in names]
        admin = found(members, release, tmp_path, *seats)
        members.run(release, *names)
        members.call(release, "start", admin)
        for upgraded, name in enumerate(names):
            members.await_round_of(names, "node-0")
            if upgraded == 2:
                assert "2 of the 4 voters can follow" in fedfire("federation", "upgrade", admin)[2]
            members.run(ROOT, name)
        members.await_round_of(names, "node-0")

        assert "rules version 3" in fedfire("federation", "upgrade", admin)[1]
        members.await_round_of(names, "node-0")
        # With composites, validation would count near misses, unlike the model's own run.
        settings = ["--set", "rounds=2", "--set", "composites=false"]
        assert fedfire("federation", "upgrade", admin, "--from", MODEL, *settings)[0] == 0
        assert fedfire("federation", "status", admin, "--wait")[0] == 0
    assert fedfire("federation", "audit", members.folder / "node-3")[0] == 0
    second = Bundle(members.folder / "node-3").campaign_folder(2)
    assert second.summary().parameters == RunFolder(MODEL).summary().parameters
    assert second.records()[0].validation == RunFolder(MODEL).summary().validation


def test_a_site_may_be_upgraded_before_its_server_or_after(release, tmp_path, fedfire):
    names = ["node-0", "node-1"]
    with Members(tmp_path / "f") as members:
        server = ["--server", f"127.0.0.1:{free_port()}", "--nodes", 2]
        admin = found(members, release, tmp_path, *server)
        members.run(release, "server", "node-1")
        members.run(ROOT, "node-0")
        members.call(release, "start", admin)
        wait(lambda: [r.admitted for r in members.records("server")][-1:] == [names])
        members.run(ROOT, "server")
        members.await_round_of(names, "server")

        assert "upgrade fedfire on node-1" in fedfire("federation", "upgrade", admin)[2]
        members.run(ROOT, "node-1")
        images = ["--public-images", tmp_path / "scenes"]
        upgrade = ["federation", "upgrade", admin, "--from", MODEL, *images, "--set", "rounds=1"]
        wait(lambda: fedfire(*upgrade)[0] == 0)
        assert fedfire("federation", "status", admin, "--wait")[0] == 0
    second = Bundle(members.folder / "node-1").campaign_folder(2)
    assert second.summary().parameters == RunFolder(MODEL).summary().parameters
    assert [record.admitted for record in second.records()] == [names]


@pytest.mark.parametrize("is_fixed", [False, True])
def test_either_release_shows_a_mixed_federations_status(release, tmp_path, is_fixed):
    def watches():
        with suppress(FedfireError):
            sites = summarize_federation(members.folder / "admin").sites
            return [(site.health, site.watch and site.watch.state) for site in sites]
        return None

    with Members(tmp_path / "f") as members:
        seats = [f"--node=node-{number}=127.0.0.1:{free_port()}" for number in range(2)]
        server = ["--server", f"127.0.0.1:{free_port()}", "--nodes", 2]
        found(members, release, tmp_path, *(server if is_fixed else seats))
        stopped = WatchReport(time=0, watch=WatchSummary(state="stopped"))
        write_record(members.folder / "node-1" / REPORT_FILE, stopped)
        members.run(release, "node-0", *["server"] * is_fixed)
        members.run(ROOT, "node-1")
        if is_fixed:
            wait(lambda: watches() == [("ready", None)] * 2)
            members.run(ROOT, "server")
        wait(lambda: watches() == [("ready", None), ("watch stopped", "stopped")])
        members.call(release, "status", members.folder / "node-1", "--check")
