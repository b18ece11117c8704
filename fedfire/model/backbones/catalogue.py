"""The backbones that fedfire knows, and the export that makes one ready to run."""

import hashlib
import json
import logging
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from fedfire.core.errors import FedfireError, unknown
from fedfire.core.linked_files import BACKBONE_CACHE
from fedfire.core.storage import PRIVATE_FILE, damaged, file_sha256, in_cache, write_atomically
from fedfire.model.backbones.backbone import Backbone, Pooling
from fedfire.model.backbones.names import BACKBONES, TWO_STAGE_BACKBONE
from fedfire.model.backbones.pins import SCREENER_CHECKPOINT, VERIFIER_CHECKPOINT

_CHECKSUM_SUFFIX = ".sha256"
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

    path = in_cache(BACKBONE_CACHE, f"{fingerprint}.onnx")
    with suppress(FedfireError, FileNotFoundError):
        return _open_cached(path)
    with FileLock(path.with_suffix(".lock"), mode=PRIVATE_FILE):
        with suppress(FedfireError, FileNotFoundError):  # Another process may have just made it.
            return _open_cached(path)
        if name == TWO_STAGE_BACKBONE:
            _export_two_stage(path, origin, fingerprint)
        else:
            _store(path, _export_one_stage(name, pooling, weights, origin, fingerprint))
    return Backbone(path)


def _open_cached(path: Path) -> Backbone:
    """With damaged weights it would still load, and every run that links to it has them too."""
    checksum = path.with_suffix(_CHECKSUM_SUFFIX)
    if checksum.exists() and checksum.read_bytes() != file_sha256(path).encode():
        raise damaged(path, "it is not the file that was stored")
    return Backbone(path)


def _store(path: Path, graph: bytes) -> None:
    write_atomically(path.with_suffix(_CHECKSUM_SUFFIX), hashlib.sha256(graph).hexdigest().encode())
    write_atomically(path, graph)


def _export_one_stage(
    name: str, pooling: Pooling, weights: Path | None, origin: str, fingerprint: str
) -> bytes:
    from fedfire.model.backbones.networks import load_network
    from fedfire.model.backbones.tracing import export_backbone

    return export_backbone(load_network(name, weights), name, pooling, origin, fingerprint)


def _export_two_stage(path: Path, origin: str, fingerprint: str) -> None:
    """It has only one pooling, so its checkpoints are of no further use."""
    from fedfire.model.backbones.checkpoints import hub_checkpoint
    from fedfire.model.backbones.two_stage_graph import export_two_stage

    remedy = (
        "run `fedfire export starter` on a machine that reaches huggingface.co, "
        "and use its detector.onnx here as the model"
    )
    screener = hub_checkpoint(SCREENER_CHECKPOINT, remedy)
    verifier = hub_checkpoint(VERIFIER_CHECKPOINT, remedy)
    log.info("Exporting the backbones to ONNX, which takes a few seconds.")
    _store(path, export_two_stage(screener, verifier, TWO_STAGE_BACKBONE, origin, fingerprint))
    screener.unlink()
    verifier.unlink()


def _already_exported(path: Path, name: str, pooling: Pooling) -> Backbone:
    backbone = Backbone(path)
    if (backbone.info.name, backbone.info.pooling) != (name, pooling):
        raise FedfireError(
            f"{path} is {backbone.info.name} with {backbone.info.pooling} pooling, not {name} with "
            f"{pooling} pooling; use the --backbone and --preset that it was exported with."
        )
    return backbone
