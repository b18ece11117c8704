"""A detector as its heads alone, such as the starter. Its backbone is fetched on first use."""

import sys
from pathlib import Path

from fedfire.core.errors import FedfireError
from fedfire.core.storage import pack_tensors, read_tensors
from fedfire.model.backbones.catalogue import obtain_backbone
from fedfire.model.detector.detector import Detector, DetectorInfo
from fedfire.model.heads.trained import Model


def _find_starter() -> Path:
    """The app that ``flwr run`` packs holds only code, so it takes the installed fedfire's."""
    beside = Path(__file__).with_name("starter.safetensors")
    in_package = Path(*__name__.split(".")).with_name(beside.name)
    installed = [Path(folder).absolute() / in_package for folder in sys.path]
    return next(filter(Path.is_file, [beside, *installed]), beside)


STARTER_FILE = _find_starter()


def is_heads_file(model: Path) -> bool:
    return model.suffix.lower() == ".safetensors" and model.is_file()


def pack_heads(model: Model, info: DetectorInfo) -> bytes:
    if info.backbone.weights.startswith("sha256:"):
        raise FedfireError(
            "This model was trained with --weights, which others cannot download; export it whole."
        )
    return pack_tensors(info, model.tensors)


def read_heads(path: Path) -> tuple[Model, DetectorInfo]:
    info, tensors = read_tensors(path, DetectorInfo)
    fingerprint = info.backbone.fingerprint
    model = Model.of(tensors, fingerprint, info.threshold, info.smoke_threshold, path)
    return model, info


def open_heads(path: Path) -> Detector:
    heads, info = read_heads(path)
    backbone = obtain_backbone(info.backbone.name, info.backbone.pooling)
    return Detector.join(backbone, heads, info, path)
