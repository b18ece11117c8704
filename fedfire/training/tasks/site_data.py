"""A real site's images as a data set that stays the same for the length of a campaign."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fedfire.core.errors import FedfireError
from fedfire.core.storage import write_record
from fedfire.data.dataset.frames import FRAMES, remove_unlisted
from fedfire.data.dataset.manifest import MANIFEST_FILE, Entry, Manifest, located
from fedfire.data.dataset.prepare import catalogue, listed_before
from fedfire.data.media.images import is_image_name, walk
from fedfire.training.tasks.base import Task


@dataclass(frozen=True)
class SiteData:
    """The places where a site keeps what it trains on.

    ``folders`` hold labelled images or videos, or are prepared data sets. ``examples`` are the
    folders of watches, which may have kept none yet.
    """

    folders: Sequence[Path]
    examples: Sequence[Path] = ()

    def __str__(self) -> str:
        return " and ".join(map(str, (*self.folders, *self.examples)))

    def manifest(
        self, earlier: Sequence[Entry] = (), store: Path | None = None, *, is_private: bool = False
    ) -> Manifest:
        prepared = [folder for folder in self.folders if (folder / MANIFEST_FILE).exists()]
        loose = [folder for folder in self.folders if folder not in prepared]
        loose += [folder for folder in self.examples if _holds_images(folder)]

        parts = [located(folder) for folder in prepared]
        if loose:
            parts.append(catalogue(loose, earlier, store=store, is_private=is_private))
        if not parts:
            raise FedfireError(f"The watch has kept no frame in {self} yet; let it run.")
        return parts[0] if len(parts) == 1 else _joined(parts)


def snapshot_dataset(data: SiteData, out: Path, task: Task, *, is_private: bool = False) -> None:
    """Make ``out`` a data set of what the site holds now, and drop the frames that left it."""
    store = out.absolute() / FRAMES
    manifest = data.manifest(listed_before(out), store, is_private=is_private)
    manifest = task.completed(manifest, store, is_private=is_private)
    write_record(out / MANIFEST_FILE, manifest)
    remove_unlisted(store, (Path(entry.path) for entry in manifest.images))


def _holds_images(folder: Path) -> bool:
    return folder.is_dir() and any(is_image_name(file.name) for file in walk(folder))


def _joined(parts: Sequence[Manifest]) -> Manifest:
    """Of an image that several list, the first entry counts."""
    images: dict[str, Entry] = {}
    for part in parts:
        first_group = max((entry.group for entry in images.values()), default=-1) + 1
        for entry in part.images:
            regrouped = entry.model_copy(update={"group": first_group + entry.group})
            images.setdefault(entry.sha256, regrouped)
    return Manifest(
        images=list(images.values()),
        skipped=[remark for part in parts for remark in part.skipped],
        warnings=[remark for part in parts for remark in part.warnings],
        near_duplicates=sum(part.near_duplicates for part in parts),
        synthetic=any(part.synthetic for part in parts),
    )
