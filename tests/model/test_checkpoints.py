"""The backbones' weights, from real servers on loopback that fail."""

import hashlib
import io
import os
import time
from types import SimpleNamespace

import huggingface_hub
import pytest
import safetensors.torch
import torch
import torchvision
from huggingface_hub import constants

from fedfire.core.errors import DownloadError
from fedfire.model.backbones.catalogue import obtain_backbone
from fedfire.model.backbones.checkpoints import hub_checkpoint
from fedfire.model.backbones.names import BACKBONES, DEFAULT_BACKBONE, HUB_MOBILENET
from tests.support.downloads import Reply, one_file, recorded_waits, serving

CONTENT, REVISION = os.urandom(10_000), BACKBONES[HUB_MOBILENET]
HEADERS = {"X-Repo-Commit": REVISION, "ETag": "weights"}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The hub's real client, with an empty cache."""
    with serving(one_file(CONTENT, headers=HEADERS)) as server:
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("FEDFIRE_CACHE", str(tmp_path / "cache"))
        server.waits = recorded_waits(monkeypatch)
        monkeypatch.setattr(time, "sleep", server.waits.append)
        huggingface_hub.close_session()
        yield server
    huggingface_hub.close_session()


def download():
    return hub_checkpoint(HUB_MOBILENET, REVISION, "try again").read_bytes()


def test_a_hub_download_outlasts_refusals_and_drops_and_is_kept(hub):
    busy = Reply(429, headers={"Retry-After": 60})
    hub.answer = one_file(CONTENT, Reply(503), 3000, busy, Reply(0), headers=HEADERS)
    assert download() == CONTENT
    assert 30 < max(hub.waits) < 61
    hub.requests = []
    assert (download(), hub.requests) == (CONTENT, [])


@pytest.mark.parametrize(
    "answer",
    [
        lambda _: Reply(0),
        lambda _: Reply(200, CONTENT, HEADERS, cut=0),
        lambda _: Reply(503),
        lambda _: Reply(404),
        lambda _: Reply(200, b"<html>"),
        lambda _: Reply(429, headers={"Retry-After": 86400}),
    ],
)
def test_a_hub_that_keeps_failing_gives_one_sentence_soon(hub, answer):
    hub.answer = answer
    with pytest.raises(DownloadError, match=r"^The weights .* cannot be downloaded .*--weights"):
        obtain_backbone(HUB_MOBILENET, "pyramid")
    assert sum(hub.waits) < 60


@pytest.mark.parametrize("scheme", ["socks5", "socks4"])
def test_a_socks_proxy_before_the_hub_gives_one_sentence(hub, monkeypatch, scheme):
    monkeypatch.setenv("all_proxy", f"{scheme}://user:hunter2@127.0.0.1:9")
    for name in ("no_proxy", "NO_PROXY", "http_proxy", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(DownloadError) as failure:
        download()
    assert "hunter2" not in str(failure.value)


def as_timms(tensors):
    """timm and torchvision store the layers in the same order."""
    layers = [
        "conv_stem",
        "bn1",
        *(f"blocks.0.0.{n}" for n in ("conv_dw", "bn1", "conv_pw", "bn2")),
    ]
    for stage, size in enumerate((2, 3, 4, 3, 3, 1), start=1):
        parts = ("conv_pw", "bn1", "conv_dw", "bn2", "conv_pwl", "bn3")
        layers += [f"blocks.{stage}.{block}.{part}" for block in range(size) for part in parts]
    keys = [key.rpartition(".") for key in torchvision.models.mobilenet_v2().state_dict()]
    own = dict.fromkeys(layer for layer, _, _ in keys)
    names = dict(zip(own, [*layers, "conv_head", "bn2", "classifier"], strict=True))
    return {f"{names[layer]}.{part}": tensors[f"{layer}.{part}"] for layer, _, part in keys}


def test_the_two_mobilenets_are_one_network_but_never_one_fingerprint(
    hub, weights, tmp_path, monkeypatch
):
    tensors = safetensors.torch.load_file(weights)
    hub.answer = one_file(safetensors.torch.save(as_timms(tensors)), headers=HEADERS)
    from_the_hub = obtain_backbone(HUB_MOBILENET, "pyramid")

    torch.save(tensors, saved := io.BytesIO())
    name = f"mobilenet_v2-{hashlib.sha256(saved.getvalue()).hexdigest()[:8]}.pth"
    faults = (Reply(503), Reply(200, b"<html>"), 100_000)
    with serving(one_file(saved.getvalue(), *faults)) as server:
        official = {BACKBONES[DEFAULT_BACKBONE]: SimpleNamespace(url=f"{server.url}/{name}")}
        monkeypatch.setattr("fedfire.model.backbones.networks.MobileNet_V2_Weights", official)
        monkeypatch.setenv("TORCH_HOME", str(tmp_path))
        default = obtain_backbone(DEFAULT_BACKBONE, "pyramid")
    assert (tmp_path / "hub/checkpoints" / name).read_bytes() == saved.getvalue()

    pixels = torch.randint(256, (224, 224, 3), dtype=torch.uint8).numpy()
    assert (from_the_hub.features(pixels) == default.features(pixels)).all()
    assert from_the_hub.info.fingerprint != default.info.fingerprint
    assert (from_the_hub.info.name, from_the_hub.info.weights) == (HUB_MOBILENET, REVISION)
