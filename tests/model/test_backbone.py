import json
import os
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
import torchvision

from fedfire.core.errors import DownloadError, FedfireError
from fedfire.data.dataset.synthetic import draw_scene
from fedfire.model.backbones.catalogue import obtain_backbone


@pytest.mark.parametrize(("size", "tolerance"), [((224, 224), 1e-4), ((640, 360), 0.05)])
def test_the_papers_features_are_torchvisions(weights, size, tolerance):
    image = draw_scene(np.random.default_rng(1), fire=True).resize(size)
    network = torchvision.models.mobilenet_v2().eval()
    network.load_state_dict(safetensors.torch.load_file(weights))
    steps = torchvision.transforms
    pixels = steps.ToTensor()(steps.Resize((224, 224))(image))
    pixels = steps.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])(pixels)
    with torch.no_grad():
        expected = network.features(pixels[None]).mean((0, 2, 3)).numpy()
    features = obtain_backbone("mobilenet-v2", "average", weights).features(np.asarray(image))
    assert features.shape == (1280,)
    assert np.linalg.norm(features - expected) < tolerance * np.linalg.norm(expected)


def test_an_exported_backbone_serves_as_weights_but_only_for_what_it_is(weights):
    exported = obtain_backbone("mobilenet-v2", "pyramid", weights)
    assert obtain_backbone("mobilenet-v2", "pyramid", exported.path).info == exported.info
    with pytest.raises(FedfireError, match="pyramid pooling, not"):
        obtain_backbone("mobilenet-v2", "average", exported.path)


def test_there_is_no_falling_back_to_other_weights(weights, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    with pytest.raises(DownloadError, match="--weights"):
        obtain_backbone("mobilenet-v2", "pyramid")
    tensors = safetensors.torch.load_file(weights)
    del tensors["features.3.conv.2.weight"]
    safetensors.torch.save_file(tensors, tmp_path / "partial.safetensors")
    for name in ("mobilenet-v2", "facebook/dinov2-small"):
        with pytest.raises(FedfireError, match="does not hold the tensors"):
            obtain_backbone(name, "pyramid", tmp_path / "partial.safetensors")


def test_a_pickle_is_never_opened(tmp_path):
    torch.save({}, tmp_path / "weights.pth")
    with pytest.raises(FedfireError, match="no pickles"):
        obtain_backbone("mobilenet-v2", "pyramid", tmp_path / "weights.pth")


@pytest.mark.skipif(not os.environ.get("FEDFIRE_TEST_HUB"), reason="downloads from the hub")
@pytest.mark.parametrize(
    "name", ["timm/mobilenetv2_100.ra_in1k", "timm/resnet18.a1_in1k", "facebook/dinov2-small"]
)
def test_a_hub_backbone_learns_the_scenes(name, dataset, tmp_path, outside_environment):
    command = [sys.executable, "-m", "fedfire", "simulate", dataset, "--out", tmp_path, "--json"]
    options = ["--backbone", name, "--rounds", "15", "--set", "altered-views=0"]
    done = subprocess.run(
        [*command, *options], env=outside_environment, capture_output=True, text=True
    )
    if "cannot be downloaded" in done.stderr:
        pytest.skip("the hub is out of reach")
    assert json.loads(done.stdout)["test"]["balanced_accuracy"] > 0.9
