"""The backbones that fedfire knows, and the export that makes one ready to run."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from fedfire.errors import FedfireError, unknown
from fedfire.storage import file_sha256, in_cache, write_atomically
from fedfire.vision.backbone import Backbone, Pooling
from fedfire.vision.names import BACKBONES

# Raise this whenever the exported graph computes something else.
_GRAPH_VERSION = 1


def obtain_backbone(name: str, pooling: Pooling, weights: Path | None = None) -> Backbone:
    """The exported backbone. Only its first use needs torch or a download."""
    if name not in BACKBONES:
        raise unknown("backbone", name, BACKBONES)
    if weights and not weights.is_file():
        raise FedfireError(f"{weights} is not a file; name a .safetensors file of weights.")
    if weights and weights.suffix.lower() == ".onnx":
        return _already_exported(weights, name, pooling)
    origin = f"sha256:{file_sha256(weights)}" if weights else BACKBONES[name]
    identity = json.dumps([_GRAPH_VERSION, name, pooling, origin])
    fingerprint = hashlib.sha256(identity.encode()).hexdigest()
    path = in_cache("backbones", f"{fingerprint}.onnx")
    with suppress(FedfireError):  # Absent or damaged.
        return Backbone(path)
    with FileLock(path.with_suffix(".lock")):
        with suppress(FedfireError):  # Another process may have just made it.
            return Backbone(path)
        from fedfire.vision.networks import load_network
        from fedfire.vision.tracing import export_backbone

        network = load_network(name, weights)
        write_atomically(path, export_backbone(network, name, pooling, origin, fingerprint))
    return Backbone(path)


def _already_exported(path: Path, name: str, pooling: Pooling) -> Backbone:
    backbone = Backbone(path)
    if (backbone.info.name, backbone.info.pooling) != (name, pooling):
        raise FedfireError(
            f"{path} is {backbone.info.name} with {backbone.info.pooling} pooling, not {name} with "
            f"{pooling} pooling; use the --backbone and --preset that it was exported with."
        )
    return backbone
