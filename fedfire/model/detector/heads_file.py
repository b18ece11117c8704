"""A detector as its heads alone, such as the starter. Its backbone is fetched on first use."""

import hashlib
import sys
from contextlib import suppress
from pathlib import Path

from fedfire import __version__
from fedfire.core.errors import FedfireError
from fedfire.core.storage import in_cache, pack_tensors, read_tensors, write_atomically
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


def open_heads(path: Path) -> tuple[Detector, Path]:
    """The whole detector, and its file in the cache."""
    model, info = read_heads(path)
    key = hashlib.sha256(__version__.encode() + path.read_bytes()).hexdigest()
    whole = in_cache("detectors", f"{key}.onnx")
    with suppress(FedfireError):  # Absent or damaged.
        return Detector(whole, path), whole

    from fedfire.model.detector.assembly import assemble  # ONNX's library is slow to import.

    backbone = obtain_backbone(info.backbone.name, info.backbone.pooling)
    if backbone.info != info.backbone:
        raise FedfireError(f"{path} needs another export of its backbone; upgrade fedfire.")
    backbone_file = backbone.path
    del backbone  # Its session would double the memory that the rest takes.
    write_atomically(whole, assemble(backbone_file, model.tensors, info))
    return Detector(whole, path), whole
