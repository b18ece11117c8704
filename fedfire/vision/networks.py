"""The backbones as torch modules that give their feature maps at several depths."""

import socket
import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from pathlib import Path

import huggingface_hub
import safetensors.torch
import torchvision
from torch import Tensor, nn

from fedfire.errors import DownloadError, FedfireError
from fedfire.vision.backbone import Pool
from fedfire.vision.names import BACKBONES, DEFAULT_BACKBONE

_ALL: tuple[Pool, ...] = ("mean", "max", "warm")
_TIMEOUT = 10


class BackboneModule(nn.Module):
    """``forward`` names its maps, the deepest ``last``. ``pyramid`` says how to pool them."""

    model: nn.Module
    pyramid: Mapping[str, tuple[Pool, ...]]


class MobileNetV2(BackboneModule):
    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.model = torchvision.models.mobilenet_v2()
        self.model.load_state_dict(tensors)
        self.pyramid = {"block6": _ALL, "block10": _ALL, "block13": _ALL, "block17": _ALL[:2]}

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        maps = {}
        for number, block in enumerate(self.model.get_submodule("features").children()):
            maps[f"block{number}"] = pixels = block(pixels)
        return {**maps, "last": pixels}


class ResNet18(BackboneModule):
    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.model = torchvision.models.resnet18()
        self.model.load_state_dict(tensors)
        self.pyramid = {"layer2": _ALL, "layer3": _ALL, "layer4": _ALL[:1]}

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        maps = {}
        for name, layer in list(self.model.named_children())[:-2]:
            maps[name] = pixels = layer(pixels)
        return {**maps, "last": pixels}


class DinoV2Small(BackboneModule):
    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        import transformers

        super().__init__()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        config = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
        self.model, report = transformers.Dinov2Model.from_pretrained(
            None, config=config, state_dict=dict(tensors), output_loading_info=True
        )
        if report["missing_keys"]:  # They would be left random.
            raise RuntimeError(report["missing_keys"])
        self.pyramid = {"class": ("token",), "last": _ALL}

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        tokens = self.model(pixels).last_hidden_state.transpose(1, 2)
        return {"class": tokens[..., :1, None], "last": tokens[..., 1:].reshape(1, 384, 16, 16)}


_NETWORKS: dict[str, Callable[[Mapping[str, Tensor]], BackboneModule]] = {
    DEFAULT_BACKBONE: MobileNetV2,
    "facebook/dinov2-small": DinoV2Small,
    "timm/resnet18.a1_in1k": ResNet18,
}


def load_network(name: str, weights: Path | None) -> BackboneModule:
    """Every tensor comes from the named weights, or this fails."""
    tensors = _read(weights) if weights else _download(name)
    try:
        return _NETWORKS[name](tensors).eval()
    except RuntimeError:
        raise FedfireError(
            f"{weights or 'The download'} does not hold the tensors of {name}; check --backbone."
        ) from None


def _read(path: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load_file(path)
    except safetensors.SafetensorError:
        raise FedfireError(
            f"{path} is not a safetensors file; fedfire opens no pickles, so convert a checkpoint "
            "that you trust with safetensors.torch.save_file."
        ) from None


def _download(name: str) -> Mapping[str, Tensor]:
    patience = socket.getdefaulttimeout()
    socket.setdefaulttimeout(_TIMEOUT)  # torchvision would wait for ever.
    try:
        if "/" in name:
            file = huggingface_hub.hf_hub_download(
                name, "model.safetensors", revision=BACKBONES[name]
            )
            return _read(Path(file))
        official = torchvision.models.MobileNet_V2_Weights[BACKBONES[name]]
        with redirect_stdout(sys.stderr):  # It announces the download among the results.
            tensors: Mapping[str, Tensor] = official.get_state_dict(
                check_hash=True, weights_only=True
            )
    except (OSError, RuntimeError) as error:
        raise DownloadError(
            f"The weights of {name} cannot be downloaded ({str(error).splitlines()[0]}); "
            "pass a copy with --weights FILE, or choose another --backbone."
        ) from None
    finally:
        socket.setdefaulttimeout(patience)
    return tensors
