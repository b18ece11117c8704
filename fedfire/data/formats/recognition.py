"""Reads all the label files below a folder, whatever their formats."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fedfire.core.errors import FedfireError
from fedfire.data.formats.annotation import Annotation, DamagedLabelsError
from fedfire.data.formats.class_lists import NameLists, is_name_list
from fedfire.data.formats.class_names import ChosenClasses
from fedfire.data.formats.image_index import ImageNames
from fedfire.data.formats.image_list import listed_images, listed_splits, read_labelled_list
from fedfire.data.formats.labelme import read_json_labels
from fedfire.data.formats.matching import Matching
from fedfire.data.formats.table import read_label_table
from fedfire.data.formats.voc import parse_xml, read_cvat, read_voc
from fedfire.data.formats.yolo import UnusableBoxesError, read_boxes
from fedfire.data.text_files import MAX_BYTES, read_text
from fedfire.data.vocabulary import SPLITS, Split

_TABLES = {".csv", ".tsv"}
_UNREAD = {".xlsx", ".xls", ".ods", ".parquet", ".jsonl", ".tfrecord", ".record", ".mat"}
_SUFFIXES = {*_TABLES, *_UNREAD, ".txt", ".xml", ".json"}


class LabelFiles:
    """The ``annotations`` of each image, and the files that were ``skipped``.

    ``sparse`` has the image folders whose format leaves out the images that show nothing.
    ``damaged`` are label files that cannot be read.
    """

    def __init__(
        self, root: Path, files: Sequence[Path], images: Sequence[Path], chosen: ChosenClasses
    ) -> None:
        self.skipped: list[tuple[Path, str]] = []
        self.damaged: list[Path] = []
        self._listed: dict[Path, set[Split]] = {}
        self._chosen, self._names = chosen, ImageNames(images, root)
        self._matching = Matching(self._names)
        for file in files:
            if file.suffix.lower() in _SUFFIXES:
                self._try(file)
        lists = NameLists(root, files, images)
        self.annotations = {
            image: [lists.named(one, image, chosen) for one in own]
            for image, own in self._matching.by_image().items()
        }
        self.skipped += self._matching.skipped
        self.sparse = self._sparse_folders(images)

    def listed_split(self, image: Path) -> Split | None:
        """None also if lists such as ``train.txt`` disagree."""
        return next((own for own in SPLITS if own in self._listed.get(image, ())), None)

    def _try(self, file: Path) -> None:
        suffix = file.suffix.lower()
        try:
            if not file.is_file():
                raise DamagedLabelsError("it is a broken link, or no ordinary file")
            if suffix in _UNREAD:
                raise DamagedLabelsError("this format is not read; if it has labels, export a CSV")
            if suffix not in _TABLES and file.stat().st_size > MAX_BYTES:
                raise DamagedLabelsError(f"it is over {MAX_BYTES // 2**20} MiB")
            readers = {".txt": self._read_txt, ".json": self._read_json, ".xml": self._read_xml}
            readers.get(suffix, self._read_table)(file, read_text(file))
        except (DamagedLabelsError, OSError) as error:
            reason = str(error.strerror).lower() if isinstance(error, OSError) else str(error)
            if self._names.beside(file):
                problem = f"{file.name} is unusable: {reason}"
                self._matching.add_own_file(Annotation(file, "", problem=problem))
            else:
                self.skipped.append((file, reason))
                self.damaged += [file] if file.exists() else []

    def _read_table(self, file: Path, text: str) -> None:
        if (rows := read_label_table(text, file, self._chosen)) is None:
            self.skipped.append((file, "the table has no header that names a file and a label"))
        self._matching.add_listing(rows or [])

    def _read_json(self, file: Path, text: str) -> None:
        if len(found := read_json_labels(text, file)) == 1 and self._names.beside(file):
            self._matching.add_own_file(found[0])
        else:
            self._matching.add_listing(found)

    def _read_xml(self, file: Path, text: str) -> None:
        if (document := parse_xml(text)) is None:
            if not text.strip() and self._names.beside(file):
                raise DamagedLabelsError("it is empty")
        elif document.tag == "annotation":
            self._matching.add_own_file(read_voc(document, file))
        else:
            self._matching.add_listing(read_cvat(document, file))

    def _read_txt(self, file: Path, text: str) -> None:
        is_beside, splits = bool(self._names.beside(file)), listed_splits(file)
        if is_beside or not (splits or is_name_list(file)):
            try:
                own = Annotation(file, "", read_boxes(text), omits_empty=True)
            except UnusableBoxesError as error:
                own = Annotation(file, "", problem=str(error))
            if is_beside or not own.problem or self._names.named(file.stem, file).images:
                self._matching.add_own_file(own)
                return
        for written in listed_images(text) if splits else ():
            found = self._names.named(written, file).images
            # VOC's masks have their images' names, with another suffix.
            for image in found if len({own.suffix for own in found}) == len(found) else ():
                self._listed[image] = self._listed.get(image, splits) & splits
        rows = read_labelled_list(text, file)
        if not rows and "\t" in text:  # A spreadsheet's "Unicode text".
            with suppress(FedfireError):
                rows = read_label_table(text, file, self._chosen) or []
        self._matching.add_listing(rows)

    def _sparse_folders(self, images: Sequence[Path]) -> set[Path]:
        """Labels without images, beside images without labels, suggest that names have changed."""
        places: dict[Path, set[Path]] = defaultdict(set)
        for image, annotations in self.annotations.items():
            for own in annotations:
                if own.omits_empty and own.marks:
                    places[image.parent].add(own.file if own.line else own.file.parent)
        bare = Counter(image.parent for image in images if image not in self.annotations)
        lost = {
            folder: sum(self._matching.lost[at] for at in own) for folder, own in places.items()
        }
        return {folder for folder, count in lost.items() if 2 * count < bare[folder]}
