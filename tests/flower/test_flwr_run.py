"""On Flower's own simulation engine, through a real SuperLink."""

import re
import shutil
from pathlib import Path

import pytest

from fedfire.training.runs.folder import RunFolder
from fedfire.training.simulation.run import simulate
from tests.support.superlink import local_flower
from tests.support.tasks import write_task

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def flwr_run(tmp_path_factory):
    with local_flower(tmp_path_factory.mktemp("home")) as run:
        yield run


def test_five_nodes_give_the_bytes_of_simulate(flwr_run, dataset, settings, weights, tmp_path):
    changes = {"compression": "compact", "attack": "alie@2-2/sign-flip@3", "rounds": 4}
    expected = simulate(dataset, tmp_path / "simulate", settings(**changes))
    log = flwr_run(
        ROOT, nodes=5, dataset=dataset, weights=weights, out=tmp_path / "flwr", **changes
    )
    assert expected.model_sha256 in log
    assert RunFolder(tmp_path / "flwr").records() == RunFolder(tmp_path / "simulate").records()


def test_a_mistake_gets_a_remedy_that_flwr_run_can_take(
    flwr_run, flower_app, dataset, weights, run, tmp_path
):
    taken = shutil.copytree(run, tmp_path / "run")
    log = flwr_run(flower_app, dataset=dataset, weights=weights, out=taken)
    assert "overwrite=true in the run config" in log
    assert "run_folder.py" not in log


def test_with_no_data_set_named_two_nodes_train_on_the_demos(flwr_run, flower_app, weights):
    log = flwr_run(flower_app, weights=weights, rounds=1, preset="paper")
    assert "Round 1: 2 updates" in log
    assert "SYNTHETIC" in log
    assert RunFolder(Path(re.search(r"The run is in (.+)", log)[1].strip())).summary().synthetic


def test_the_manuals_example_evicts_its_liar(flwr_run):
    log = flwr_run(ROOT / "docs/examples/own-app", nodes=5)
    assert len(re.findall(r"Evicted \d+: its update", log)) == 1
    assert float(re.search(r"Median accuracy: ([\d.]+)", log)[1]) > 0.9


def test_the_pytorch_quickstart_learns_and_evicts_nobody(flwr_run, tmp_path):
    data = write_task(tmp_path, "cifar-10", 1000)
    log = flwr_run(ROOT / "docs/examples/pytorch-quickstart", nodes=5, data=data)
    assert "Evicted 0 nodes" in log
    assert float(re.search(r"Test accuracy: ([\d.]+)", log)[1]) > 0.3
