"""Up to 0.2.0, every run, campaign and file of heads had a copy of its backbone.

The copies become links to one private file, which changes no content and so needs no backup. In the
cache, what is no longer read is deleted.
"""

import os
import shutil
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from fedfire.core.linked_files import MIN_LINKED_BYTES, cached_backbones, link_duplicates
from fedfire.core.storage import PRIVATE_FILE, file_sha256, write_atomically
from fedfire.migrations.runner import Backup, Migration

NAME = "005_one_backbone"

IN_A_RUN = ("backbone.onnx",)
IN_A_BUNDLE = (
    "backbone.onnx",
    "cutouts.safetensors",
    "reference.safetensors",
    "seeds.safetensors",
    "state/files/[!.]*",
    "state/campaigns/*/backbone.onnx",
    "state/campaigns/*/cutouts.safetensors",
    "state/campaigns/*/reference.safetensors",
    "state/campaigns/*/seeds.safetensors",
)
_IN_THE_CACHE = ("runs/*/backbone.onnx", "flower/*/*/backbone.onnx")
_TWO_STAGE_EXPORT = "6b73f85393ba99c1b4bb43b67fb9b91e171e5525a669c2266be310785572f9ee.onnx"
_VERIFIER_DOWNLOAD = "huggingface/hub/models--google--siglip-base-patch16-224"


def migration(folder: Path, patterns: Sequence[str]) -> Migration:
    """Links the files that match, to the cache's or to the first that is the same."""
    return Migration(NAME, partial(_link, folder, patterns))


def cache_migration(cache: Path) -> Migration:
    return Migration(NAME, partial(_shrink_cache, cache))


def make_linkable(paths: Iterable[Path]) -> None:
    """Most followed the umask, and nothing links to a file that other users can open."""
    for path in paths:
        with suppress(OSError):  # It is read-only, or another user's, and so stays a copy.
            status = path.lstat()
            if stat.S_ISREG(status.st_mode) and status.st_size >= MIN_LINKED_BYTES:
                path.chmod(PRIVATE_FILE)


def _link(folder: Path, patterns: Sequence[str], _: Backup) -> None:
    paths = [path for pattern in patterns for path in sorted(folder.glob(pattern))]
    make_linkable(paths)
    link_duplicates(paths)


def _shrink_cache(cache: Path, backup: Backup) -> None:
    for detector in cache.glob(f"detectors/{'[0-9a-f]' * 64}.onnx"):
        detector.unlink()
    make_linkable(cached_backbones())
    for backbone in cached_backbones():
        checksum = backbone.with_suffix(".sha256")
        if not checksum.exists():
            write_atomically(checksum, file_sha256(backbone).encode())
        if backbone.name == _TWO_STAGE_EXPORT:
            _remove_own_downloads(cache)
    _link(cache, _IN_THE_CACHE, backup)


def _remove_own_downloads(cache: Path) -> None:
    """Only the hub's caches of the full image and of the systemd units. A user's is the user's."""
    hub_homes = [cache]
    service_home = os.environ.get("STATE_DIRECTORY", "")
    if Path(service_home).name == "fedfire":
        hub_homes.append(Path(service_home, ".cache"))
    for home in hub_homes:
        shutil.rmtree(home / _VERIFIER_DOWNLOAD, ignore_errors=True)
