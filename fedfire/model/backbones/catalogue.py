"""The backbones that fedfire knows, and the export that makes one ready to run."""

import hashlib
import json
import logging
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from fedfire.core.errors import FedfireError, unknown
from fedfire.core.storage import PRIVATE_FILE, file_sha256, in_cache, write_atomically
from fedfire.model.backbones.backbone import Backbone, Pooling
from fedfire.model.backbones.names import BACKBONES, TWO_STAGE_BACKBONE, TWO_STAGE_CHECKPOINTS

# Raise this whenever the exported graph computes something else.
_GRAPH_VERSION = 1

log = logging.getLogger(__name__)


def obtain_backbone(name: str, pooling: Pooling, weights: Path | None = None) -> Backbone:
    """The exported backbone. Only its first use needs a download, and for one stage torch."""
    if name not in BACKBONES:
        raise unknown("backbone", name, BACKBONES)
    if weights and not weights.is_file():
        raise FedfireError(f"{weights} is not a file; name a .safetensors file of weights.")
    if weights and weights.suffix.lower() == ".onnx":
        return _already_exported(weights, name, pooling)
    if name == TWO_STAGE_BACKBONE and weights:
        raise FedfireError(
            f"{name} is two networks, which {weights} cannot hold; leave --weights out, or name "
            "the backbone.onnx of another two-stage run."
        )

    origin = f"sha256:{file_sha256(weights)}" if weights else BACKBONES[name]
    identity = json.dumps([_GRAPH_VERSION, name, pooling, origin])
    fingerprint = hashlib.sha256(identity.encode()).hexdigest()

    path = in_cache("backbones", f"{fingerprint}.onnx")
    with suppress(FedfireError):  # Absent or damaged.
        return Backbone(path)
    with FileLock(path.with_suffix(".lock"), mode=PRIVATE_FILE):
        with suppress(FedfireError):  # Another process may have just made it.
            return Backbone(path)
        write_atomically(path, _export(name, pooling, weights, origin, fingerprint))
    return Backbone(path)


def _export(
    name: str, pooling: Pooling, weights: Path | None, origin: str, fingerprint: str
) -> bytes:
    if name == TWO_STAGE_BACKBONE:
        return _export_two_stage(origin, fingerprint)

    from fedfire.model.backbones.networks import load_network
    from fedfire.model.backbones.tracing import export_backbone

    return export_backbone(load_network(name, weights), name, pooling, origin, fingerprint)


def _export_two_stage(origin: str, fingerprint: str) -> bytes:
    from fedfire.model.backbones.checkpoints import hub_checkpoint
    from fedfire.model.backbones.two_stage_graph import export_two_stage

    log.info("Fetching the two backbones from the Hugging Face hub, once (830 MB).")
    remedy = (
        "try again, or run `fedfire export starter` on a machine that reaches huggingface.co, "
        "and use its detector.onnx here as the model"
    )
    screener, verifier = [
        hub_checkpoint(repository, revision, remedy)
        for repository, revision in TWO_STAGE_CHECKPOINTS.items()
    ]
    log.info("Exporting them to ONNX, which takes a few seconds.")
    return export_two_stage(screener, verifier, TWO_STAGE_BACKBONE, origin, fingerprint)


def _already_exported(path: Path, name: str, pooling: Pooling) -> Backbone:
    backbone = Backbone(path)
    if (backbone.info.name, backbone.info.pooling) != (name, pooling):
        raise FedfireError(
            f"{path} is {backbone.info.name} with {backbone.info.pooling} pooling, not {name} with "
            f"{pooling} pooling; use the --backbone and --preset that it was exported with."
        )
    return backbone
