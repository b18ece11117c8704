"""The admin's public images: a varied sample, without any scene of the clips."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from fedfire.data.dataset.manifest import Entry
from fedfire.data.dataset.prepare import catalogue
from tools.starter.photographs import filmed_scenes

SAMPLE = {"fire": 220, "no_fire": 220, "smoke": 60}


def unfilmed(folders: Sequence[Path], videos: Sequence[Path]) -> list[Entry]:
    """One image of each scene, in an order that only their content sets."""
    images = sorted(catalogue(folders).images, key=lambda entry: entry.sha256)
    filmed = filmed_scenes(images, videos)
    first = {entry.group: entry for entry in reversed(images)}
    return [entry for entry in images if first[entry.group] is entry and entry.group not in filmed]


def copy_sample(images: Sequence[Entry], out: Path) -> None:
    draft = out.with_suffix(".partial")
    for label, count in SAMPLE.items():
        folder = draft / label
        folder.mkdir(parents=True, exist_ok=True)
        for entry in [entry for entry in images if entry.label == label][:count]:
            shutil.copyfile(entry.path, folder / f"{entry.sha256}x{Path(entry.path).suffix}")
    draft.replace(out)
