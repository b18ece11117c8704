import csv
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from fedfire.training.settings.experiment import experiment
from fedfire.training.simulation.run import simulate
from tests.support.namespaces import Namespaces, can_make_namespaces
from tests.support.ray import ray_environment, two_nodes
from tests.support.services import PATIENCE, wait_for
from tests.support.tasks import write_task

SUITE = """
title = "Small"
grid = { task = "har", rounds = 2, attack = "alie", nodes = [6], seed = [0, 1, 2, 3] }
"""


@pytest.fixture
def bench(tmp_path):
    (tmp_path / "small.toml").write_text(SUITE)
    command = [sys.executable, "-m", "fedfire", "bench", tmp_path / "small.toml"]
    return [*command, "--data", write_task(tmp_path, "har"), "--out", tmp_path / "out"]


def rows(tmp_path):
    with (tmp_path / "out/small/runs.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def alone(tmp_path, seed):
    settings = experiment(task="har", rounds=2, attack="alie", nodes=6, seed=seed)
    return simulate(tmp_path / "har.npz", tmp_path / f"alone-{seed}", settings).model_sha256


@pytest.mark.slow
def test_a_suite_outlives_an_interruption_and_a_failed_cell(bench, tmp_path):
    environment, cells = ray_environment(tmp_path), tmp_path / "out/cells"
    endless = ["--workers", "1", "--set", "seed=0", "--set", "rounds=2", "--set", "rounds=99999"]
    with subprocess.Popen([*bench, *endless], env=environment) as first:
        (kept,) = wait_for(lambda: list(cells.glob("*.json")))
        written = kept.stat().st_mtime_ns
        first.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            first.wait(PATIENCE)
        first.terminate()
    assert first.returncode == 130
    assert [bool(row["model-sha256"]) for row in rows(tmp_path)] == [True, False]

    too_many = ["--workers", "1", "--set", "nodes=6", "--set", "nodes=7"]
    second = subprocess.run([*bench, *too_many], env=environment, capture_output=True, text=True)
    assert (second.returncode, "4 of 8 cells failed" in second.stderr) == (1, True)
    assert kept.stat().st_mtime_ns == written
    assert [row["model-sha256"] for row in rows(tmp_path)[::2]] == [
        alone(tmp_path, seed) for seed in range(4)
    ]
    assert "6 subjects are too few" in rows(tmp_path)[1]["failure"]


@pytest.mark.skipif(not can_make_namespaces(), reason="needs network namespaces")
@pytest.mark.slow
def test_a_cluster_of_two_nodes_gives_the_same_models(bench, tmp_path):
    with Namespaces(2) as namespaces, two_nodes(namespaces, tmp_path) as (address, environment):
        command = [*namespaces.inside(0), *bench, "--ray", address]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert (done.returncode, "Ray has 2 nodes" in done.stderr) == (0, True), done.stderr
    assert [row["model-sha256"] for row in rows(tmp_path)] == [
        alone(tmp_path, seed) for seed in range(4)
    ]


def test_a_cluster_that_is_not_there_is_named_at_once(bench, fedfire):
    assert "No Ray cluster answers" in fedfire(*bench[3:], "--ray", "127.0.0.1:9")[2]
