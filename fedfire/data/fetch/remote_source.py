"""A public source's images and labels, each downloaded when it is first asked for."""

import shutil
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from fedfire.core.storage import Record, read_record, write_atomically, write_record
from fedfire.data.fetch.github import GitHub, RemoteFile
from fedfire.data.fetch.sources import Source
from fedfire.data.formats.reader import DamagedLabelsError
from fedfire.data.formats.yolo import box_classes
from fedfire.data.media.images import MAX_BYTES, is_image_name
from fedfire.data.text_files import read_text
from fedfire.data.vocabulary import Label

_ANY_BOXES: tuple[set[int], ...] = (set(), {0}, {1}, {2})


class _Listing(Record):
    """The files of a source's folders, as they are kept on disk."""

    files: list[RemoteFile]


class RemoteSource:
    """One public source, and the folder that it is fetched into.

    ``images`` has a fixed order that is as good as random, so its start is a sample.
    """

    def __init__(self, source: Source, out: Path, github: GitHub) -> None:
        self._source = source
        self._out = out
        self._github = github
        self._work = out / f".{source.commit}"
        self._unpacked = self._work / "unpacked"
        self._files = {PurePosixPath(file.path): file for file in self._listing()}
        images = (
            path
            for path, file in self._files.items()
            if is_image_name(path.name) and file.size <= MAX_BYTES
        )
        self.images = sorted(images, key=lambda image: self._files[image].sha)
        self._names = _unique_names(self.images)

    def target(self, image: PurePosixPath, label: Label) -> Path:
        return self._out / label / self._names[image]

    def possible_labels(self, image: PurePosixPath) -> set[Label | None]:
        """What is known without a request. Many a name rules a class out."""
        if self._missing_boxes(image):
            return {self._source.label(image, classes) for classes in _ANY_BOXES}
        return {self.label(image)}

    def label(self, image: PurePosixPath) -> Label | None:
        path = self._boxes_copy(image)
        boxes = self._missing_boxes(image)
        if boxes:
            write_atomically(path, self.content(boxes))
        text = read_text(path) if path.exists() else ""
        try:
            return self._source.label(image, box_classes(text))
        except DamagedLabelsError:
            return None

    def content(self, path: PurePosixPath) -> bytes:
        file = self._files[path]
        unpacked = self._unpacked / file.sha
        if unpacked.exists():
            return unpacked.read_bytes()
        return self._github.download(self._source.repository, self._source.commit, file)

    def missing(
        self, images: Iterable[PurePosixPath], wanted: Collection[Label]
    ) -> list[RemoteFile]:
        """The files that would each take a request."""
        paths: list[PurePosixPath] = []
        for image in images:
            labels = [label for label in wanted if label in self.possible_labels(image)]
            if labels and not any(self.target(image, label).exists() for label in labels):
                paths += filter(None, [image, self._missing_boxes(image)])
        files = (self._files[path] for path in paths)
        return [file for file in files if not (self._unpacked / file.sha).exists()]

    def unpack(self, files: Iterable[RemoteFile]) -> None:
        """Take them from the repository's archive. They wait aside, as labels may come last."""

        def keep(file: RemoteFile, content: bytes) -> None:
            write_atomically(self._unpacked / file.sha, content)

        self._github.download_archive(self._source.repository, self._source.commit, files, keep)

    def discard_unpacked(self) -> None:
        shutil.rmtree(self._unpacked, ignore_errors=True)

    def _boxes_copy(self, image: PurePosixPath) -> Path:
        return self._work / f"{self._names[image]}.txt"

    def _missing_boxes(self, image: PurePosixPath) -> PurePosixPath | None:
        boxes = image.parent.parent / "labels" / f"{image.stem}.txt"
        if image.parts[0] == "images" and boxes not in self._files:  # As in images/train.
            boxes = PurePosixPath("labels", *image.parts[1:]).with_suffix(".txt")
        return boxes if boxes in self._files and not self._boxes_copy(image).exists() else None

    def _listing(self) -> list[RemoteFile]:
        """Kept on disk, because GitHub allows only 60 anonymous listings an hour."""
        path = self._work / "listing.json"
        source = self._source
        if not path.exists():
            files = []
            for folder in source.folders:
                files += self._github.list_files(source.repository, source.commit, folder)
            write_record(path, _Listing(files=files))
        return read_record(path, _Listing).files


def _unique_names(images: list[PurePosixPath]) -> dict[PurePosixPath, str]:
    seen: Counter[str] = Counter()
    names = {}
    for image in sorted(images):
        key = image.name.casefold()
        seen[key] += 1
        names[image] = image.name if seen[key] == 1 else f"{image.stem}--{seen[key]}{image.suffix}"
    return names
