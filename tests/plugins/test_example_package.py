"""A package outside fedfire adds a rule with memory, an attack, a codec and a task."""

import csv
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fedfire as library
from fedfire.suites.jobs import jobs_for
from fedfire.training.runs.fine_tuning import resolve_settings
from fedfire.training.runs.folder import RunFolder
from tests.support.example_package import EXAMPLE
from tests.support.ray import ray_environment
from tests.support.superlink import local_flower
from tests.support.tasks import write_task

SMALL = {"task": "tones", "nodes": 4, "rounds": 3, "local-steps": 2, "batch-size": 16}
OWN = {"defense": "reputation", "attack": "reverse@2", "compression": "float16"}


@pytest.mark.slow
def test_a_suite_compares_them_with_ours(example, tmp_path):
    command = [sys.executable, "-m", "fedfire", "bench", EXAMPLE / "suite.toml", "--workers", "1"]
    subprocess.run(command, check=True, cwd=tmp_path, env=ray_environment(tmp_path))
    with (tmp_path / "runs/bench/suite/runs.csv").open(encoding="utf-8-sig") as file:
        accuracy = {(r["defense"], r["attack"]): float(r["accuracy"]) for r in csv.DictReader(file)}
    assert len(accuracy) == 6
    assert accuracy.pop(("fedavg", "reverse")) < 0.5
    assert min(accuracy.values()) > 0.8


def test_entry_points_and_dotted_paths_name_the_same_run(example, fedfire, tmp_path):
    run = library.simulate(None, tmp_path / "run", **SMALL, **OWN)
    assert run.settings["attack"] == "fedfire_example.Reverse@2"
    assert run.summary.uplink_bytes_per_update == 2 * run.summary.parameters + 5
    assert len(RunFolder(run.path).state().memory) == 4
    status, out, _ = fedfire(
        *("simulate", tmp_path, "--out", tmp_path / "again", "--attack", "REVERSE:times=5@2"),
        *(f"--set={key}={value}" for key, value in SMALL.items()),
        *("--defense", "fedfire_example.Reputation", "--compression", "fedfire_example.Float16"),
    )
    assert (status, run.summary.model_sha256 in out) == (0, True)


def test_a_run_is_read_and_reported_where_its_plugins_are_missing(example, tmp_path):
    library.simulate(None, tmp_path, **SMALL, **OWN)
    script = (
        "import fedfire, sys; from fedfire.cli.main import main\n"
        f"assert fedfire.load_run({str(tmp_path)!r}).summary.rounds == 3\n"
        "sys.modules['fedfire_example'] = None\n"
        f"sys.argv[1:] = ['report', {str(tmp_path)!r}]; main()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert "fedfire_example.Reputation" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_flwr_run_gives_the_bytes_of_simulate(example, flower_app, tmp_path):
    expected = library.simulate(None, tmp_path / "simulated", **SMALL, **OWN).summary
    config = {key: value for key, value in (SMALL | OWN).items() if key != "nodes"}
    with local_flower(tmp_path) as flwr_run:
        log = flwr_run(flower_app, nodes=4, out=tmp_path / "run", **config)
    assert expected.model_sha256 in log


def test_changed_code_runs_again_and_only_where_it_is_used(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = Path(shutil.copy(EXAMPLE / "fedfire_example.py", "mine.py"))
    data = {"har": write_task(tmp_path, "har")}

    def cells():
        runs = [
            resolve_settings({"task": "har", "defense": d}) for d in ("mine.Reputation", "krum")
        ]
        return [job.file for job in jobs_for(runs, data, tmp_path)]

    before = cells()
    assert cells() == before
    module.write_text(module.read_text().replace("after.clip(0)", "after.clip(0) ** 2"))
    assert [a == b for a, b in zip(cells(), before, strict=True)] == [False, True]


def test_a_change_to_one_of_our_rules_is_noticed_and_one_to_the_console_is_not(tmp_path):
    copy = shutil.copytree(
        Path(library.__file__).parent,
        tmp_path / "fedfire",
        ignore=shutil.ignore_patterns("project", "__pycache__"),
    )

    def digest_after_changing(file):
        with (copy / file).open("a") as source:
            source.write("# Changed.\n")
        script = "from fedfire.suites.jobs import code_digest; print(code_digest(()))"
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)

    first, second, third = map(
        digest_after_changing, ["cli/main.py", "console/live.py", "defenses/krum.py"]
    )
    assert first == second != third
