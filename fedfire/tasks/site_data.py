"""A real site's images as a data set that stays the same for the length of a campaign."""

from pathlib import Path

from fedfire.data.manifest import MANIFEST_FILE, Manifest, located
from fedfire.data.prepare import prepare
from fedfire.storage import write_record


def snapshot_dataset(data: Path, out: Path) -> Manifest:
    """``data`` is a folder of labelled images, or a prepared data set."""
    if not (data / MANIFEST_FILE).exists():
        return prepare([data], out)
    write_record(out / MANIFEST_FILE, manifest := located(data))
    return manifest
