"""Makes a release's fixtures, with that release's own code. README.md has the command."""

import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import torch
from fedfire.experiments.simulation import simulate
from fedfire.rounds.export import detector_graph
from fedfire.rounds.run_folder import RunFolder
from PIL import Image, PngImagePlugin

from fedfire.config import experiment
from fedfire.data.prepare import prepare
from fedfire.data.synthetic import draw_scenes
from fedfire.vision.networks import Network
from fedfire.vision.tracing import export_backbone
from tests.support.federation import Federation


class StandIn(Network):
    """One untrained layer, which gives 24 features."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.model = torch.nn.Sequential(torch.nn.AvgPool2d(16), torch.nn.Conv2d(3, 8, 1))
        self.pyramid = {"last": ("mean", "max", "warm")}

    def forward(self, pixels):
        return {"last": self.model(pixels).relu()}


def draw_small_scenes(folder):
    draw_scenes(folder, 30)
    for path in folder.rglob("*.png"):
        image, notes = Image.open(path), PngImagePlugin.PngInfo()
        notes.add_text("Comment", image.info["Comment"])
        image.resize((24, 24)).quantize(32).save(path, pnginfo=notes, optimize=True)


def simulate_until(round, *arguments):
    save_round = RunFolder.save_round

    def save_and_stop(folder, state, record):
        save_round(folder, state, record)
        if state.round == round:
            raise InterruptedError

    with mock.patch.object(RunFolder, "save_round", save_and_stop), suppress(InterruptedError):
        simulate(*arguments)


def make(out):
    draw_small_scenes(out / "scenes")
    prepare([out / "scenes"], dataset := out / "dataset")
    graph = export_backbone(StandIn(), "mobilenet-v2", "pyramid", "a stand-in", "0" * 64)
    (weights := out / "backbone.onnx").write_bytes(graph)
    shared = {"weights": weights, "nodes": 4, "hidden": 24, "compression": "compact"}
    shared |= {"rotate": True, "local-epochs": 20, "learning-rate": 0.01, "collages": 0}
    adam = {"algorithm": "fedadam", "server-learning-rate": 0.05}
    settings = experiment(shared, adam, rounds=8, defense="safeguard", attack="scaling:gamma=-100")
    simulate(dataset, out / "finished", settings)
    simulate_until(6, dataset, out / "unfinished", settings)
    (out / "detector.onnx").write_bytes(detector_graph(out / "finished"))
    with tempfile.TemporaryDirectory() as scratch:
        settings = experiment(shared, rounds=15)  # The first snapshot is of block 16.
        with Federation(Path(scratch), dataset, settings).launch() as federation:
            federation.command("start")
            federation.summary()
        shutil.copytree(federation.bundle(0), out / "bundle")
    for leftover in (weights, *out.rglob(".lock")):
        leftover.unlink()


if __name__ == "__main__":
    make(Path(sys.argv[1]).absolute())
