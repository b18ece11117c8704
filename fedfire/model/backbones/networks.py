"""The backbones as torch modules that give their feature maps at several depths."""

import pickle
from collections.abc import Callable, Mapping
from pathlib import Path

import safetensors.torch
import torch
import torchvision
from torch import Tensor, nn
from torchvision.models import MobileNet_V2_Weights

from fedfire.core.errors import FedfireError
from fedfire.model.backbones.backbone import Pool
from fedfire.model.backbones.checkpoints import hub_checkpoint, torchvision_checkpoint
from fedfire.model.backbones.names import BACKBONES, DEFAULT_BACKBONE, HUB_MOBILENET

_ALL: tuple[Pool, ...] = ("mean", "max", "warm")
_REMEDY = "pass a copy with --weights FILE, or choose another --backbone"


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


class TimmMobileNetV2(MobileNetV2):
    """The same layers as torchvision's, under other names."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        layers = {"conv_stem": "0.0", "bn1": "0.1", "conv_head": "18.0", "bn2": "18.1"}
        first = {"conv_dw": "0.0", "bn1": "0.1", "conv_pw": "1", "bn2": "2"}
        later = {"conv_pw": "0.0", "bn1": "0.1", "conv_dw": "1.0", "bn2": "1.1"}
        later |= {"conv_pwl": "2", "bn3": "3"}
        sizes = enumerate((1, 2, 3, 4, 3, 3, 1))
        blocks = (f"blocks.{stage}.{block}" for stage, size in sizes for block in range(size))
        for number, block in enumerate(blocks, start=1):
            for theirs, ours in (first if number == 1 else later).items():
                layers[f"{block}.{theirs}"] = f"{number}.conv.{ours}"
        names = {theirs: f"features.{ours}" for theirs, ours in layers.items()}
        names["classifier"] = "classifier.1"
        renamed = {}
        for key, tensor in tensors.items():
            layer, _, part = key.rpartition(".")
            renamed[f"{names.get(layer, f'unknown.{layer}')}.{part}"] = tensor
        super().__init__(renamed)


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
    HUB_MOBILENET: TimmMobileNetV2,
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
    if name != DEFAULT_BACKBONE:
        return _read(hub_checkpoint(name, BACKBONES[name], _REMEDY))
    url = MobileNet_V2_Weights[BACKBONES[name]].url
    file = torchvision_checkpoint(name, url, Path(torch.hub.get_dir(), "checkpoints"), _REMEDY)
    try:
        tensors: Mapping[str, Tensor] = torch.load(file, "cpu", weights_only=True)
    except (RuntimeError, EOFError, pickle.UnpicklingError):
        raise FedfireError(f"{file} is damaged; delete it, and run the command again.") from None
    return tensors
