"""The splits that a publisher has given, by a column, a folder, a list or a label file's name."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from fedfire.core.errors import FedfireError
from fedfire.data.formats.annotation import Annotation
from fedfire.data.formats.image_index import ImageIndex
from fedfire.data.formats.image_list import image_in
from fedfire.data.text_files import folded, read_text
from fedfire.data.vocabulary import SPLITS, Split, split_mentioned, split_named


class GivenSplits:
    """The given split of each image below a folder."""

    def __init__(
        self,
        files: Iterable[Path],
        images: Sequence[Path],
        index: ImageIndex,
        annotations: Mapping[Path, Sequence[Annotation]],
    ) -> None:
        self._annotations = annotations
        listed = _read_lists(files, index)
        self._by_files = {
            image: listed.get(image) or _by_file_name(image, annotations.get(image, ()))
            for image in images
        }
        # One table called test.csv leaves nothing to train on, so its name is no instruction.
        splits = {self._by_files[image] for image in annotations or images}
        if splits.isdisjoint({"train", None}):
            self._by_files = {}

    def split(self, image: Path, folders: Sequence[str]) -> Split | None:
        """By its row, or the innermost of its ``folders`` that names one, or a file."""
        by_rows = [annotation.split for annotation in self._annotations.get(image, ())]
        by_folders = [split_named(name) for name in reversed(folders)]
        return next(filter(None, by_rows + by_folders), self._by_files.get(image))


def splits_listed_by(path: Path) -> set[Split]:
    """Those that a list is of, as Darknet's ``train.txt`` or VOC's ``trainval.txt``."""
    if path.suffix.lower() != ".txt":
        return set()
    name = folded(path.stem).removesuffix("_list")
    if name == "trainval":
        return {"train", "validation"}
    split = split_named(name)
    return {split} if split else set()


def _read_lists(files: Iterable[Path], index: ImageIndex) -> dict[Path, Split | None]:
    """An image on which the lists disagree gets None."""
    possible: dict[Path, set[Split]] = {}
    for file in files:
        splits = splits_listed_by(file)
        if not splits or index.beside(file):  # test1.txt may hold the boxes of test1.jpg.
            continue
        for line in _lines(file):
            found = index.named(image_in(line), file).images
            # VOC's masks have their images' names, with another suffix.
            if len({image.suffix for image in found}) == len(found):
                for image in found:
                    possible[image] = possible.get(image, splits) & splits
    return {image: min(possible[image], key=SPLITS.index, default=None) for image in possible}


def _lines(file: Path) -> list[str]:
    with suppress(FedfireError, OSError):  # Reported when it is read for labels.
        if file.is_file():
            return [line for line in read_text(file).splitlines() if line.strip()]
    return []


def _by_file_name(image: Path, annotations: Sequence[Annotation]) -> Split | None:
    """As ``instances_val2017.json``."""
    splits = {
        split_mentioned(annotation.file.stem)
        for annotation in annotations
        if not annotation.is_sidecar and annotation.file.stem != image.stem
    } - {None}
    return splits.pop() if len(splits) == 1 else None
