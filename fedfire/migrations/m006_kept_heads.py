"""Up to 0.2.0, a site kept each model as a whole graph, with its backbone inside.

Each is taken apart into heads and a backbone that give exactly those nodes again, so the backup
holds only the index. A damaged model stays as it is, and is reported when it is needed.
"""

from functools import partial
from pathlib import Path

from fedfire.core.storage import file_sha256
from fedfire.migrations.m005_one_backbone import make_linkable
from fedfire.migrations.runner import Backup, Migration
from fedfire.watch.models.model_files import RegisteredModel
from fedfire.watch.models.registry import ModelRegistry

NAME = "006_kept_heads"


def migration(registry: ModelRegistry) -> Migration:
    return Migration(NAME, partial(_take_all_apart, registry))


def _take_all_apart(registry: ModelRegistry, backup: Backup) -> None:
    """One at a time, so that each frees the room that the next may need."""
    whole = {kept.sha256 for kept in registry.index().models if not kept.backbone_sha256}
    for sha256 in whole:
        backup.keep("register.json", (registry.folder / "register.json").read_bytes())
        with registry.changing() as index:
            for kept in index.models:
                if kept.sha256 == sha256:
                    _take_apart(registry, kept)


def _take_apart(registry: ModelRegistry, kept: RegisteredModel) -> None:
    from fedfire.model.detector.disassembly import disassemble  # ONNX's library is slow to import.

    file = registry.folder / f"{kept.sha256}.onnx"
    if not file.is_file() or kept.file_sha256 not in (None, file_sha256(file)):
        return
    parts = disassemble(file.read_bytes())
    if parts:
        copies = _copies(kept.origin)
        make_linkable(copies)
        kept.backbone_sha256 = registry.files.store_backbone(parts.backbone, copies)
        registry.files.store_heads(kept, parts.heads, parts.info)


def _copies(origin: Path) -> list[Path]:
    """Where its backbone may lie already. A campaign's will become a link to its bundle's."""
    bundle = origin.parent.parent.parent if origin.parent.name == "campaigns" else origin
    return [bundle / "backbone.onnx", *bundle.glob("state/files/[!.]*"), origin / "backbone.onnx"]
