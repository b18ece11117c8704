"""Runs that take a moment and no torch: the scenes and the stand-in backbone of tests/formats."""

import shutil
from pathlib import Path

from fedfire.data.dataset.prepare import prepare
from fedfire.training.settings.experiment import experiment
from fedfire.training.simulation.run import simulate

RELEASED = Path(__file__).parents[1] / "formats" / "943e00e"
WEIGHTS = RELEASED / "finished" / "backbone.onnx"


def tiny_dataset(folder):
    prepare([shutil.copytree(RELEASED / "scenes", folder / "scenes")], folder / "dataset")
    return folder / "dataset"


def tiny_settings(**changes):
    quick = {"weights": WEIGHTS, "nodes": 4, "hidden": 24, "rounds": 4, "defense": "fedavg"}
    return experiment(quick, {"local-epochs": 10, "learning-rate": 0.01, "collages": 0}, changes)


def tiny_run(folder, **changes):
    simulate(tiny_dataset(folder), folder / "run", tiny_settings(**changes))
    return folder / "run"
