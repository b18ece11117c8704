"""Reads all the label files below a folder, and ties each annotation to its image."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fedfire.data.annotations import Annotation, Category, DamagedLabelsError, Mark
from fedfire.data.class_names import ChosenClasses, meaning
from fedfire.data.image_lists import is_split_list, listed_images, read_labelled_list
from fedfire.data.image_names import ImageNames, Match
from fedfire.data.json_labels import read_json_labels
from fedfire.data.label_table import read_label_table
from fedfire.data.name_lists import NameLists, is_name_list
from fedfire.data.text_files import MAX_BYTES, read_text, whole_number
from fedfire.data.vocabulary import Split, is_layout_name, split_mentioned, split_named
from fedfire.data.xml_labels import parse_xml, read_cvat, read_voc
from fedfire.data.yolo import UnusableBoxesError, read_boxes
from fedfire.errors import FedfireError

_TABLES = {".csv", ".tsv"}
_SUFFIXES = {*_TABLES, ".txt", ".xml", ".json"}


class LabelFiles:
    """The ``annotations`` and listed ``splits`` of each image, and the files that were ``skipped``.

    ``sparse`` has the image folders whose format leaves out the images that show nothing.
    ``damaged`` are label files that cannot be read.
    """

    def __init__(
        self, root: Path, files: Sequence[Path], images: Sequence[Path], chosen: ChosenClasses
    ) -> None:
        self.annotations: dict[Path, list[Annotation]] = defaultdict(list)
        self.splits: dict[Path, set[Split]] = defaultdict(set)
        self.skipped: list[tuple[Path, str]] = []
        self.damaged: list[Path] = []
        self.sparse: set[Path] = set()
        self._chosen, self._names = chosen, ImageNames(images, root)
        self._matches: list[tuple[Annotation, Match]] = []
        self._strays: dict[Path, list[Annotation]] = defaultdict(list)
        self._orphans: Counter[Path] = Counter()
        folders = {up for folder in {image.parent for image in images} for up in _upwards(folder)}
        lists = [own for own in (*files, *_files_above(root)) if is_name_list(own)]
        self._lists = NameLists(filter(Path.is_file, lists), folders)
        for file in files:
            if file.suffix.lower() in _SUFFIXES:
                self._try(file)
        self._match_strays()
        self._attach()
        self._find_sparse(images)

    def _try(self, file: Path) -> None:
        try:
            if not file.is_file():
                raise DamagedLabelsError("it is a broken link, or no ordinary file")
            if file.suffix.lower() not in _TABLES and file.stat().st_size > MAX_BYTES:
                raise DamagedLabelsError(f"it is over {MAX_BYTES // 2**20} MiB")
            self._read(file, read_text(file))
        except (DamagedLabelsError, OSError) as error:
            reason = str(error.strerror).lower() if isinstance(error, OSError) else str(error)
            if self._names.beside(file):
                self._own_file(Annotation(file, "", problem=f"{file.name} is unusable: {reason}"))
            else:
                self.skipped.append((file, reason))
                self.damaged += [file] if file.is_file() else []

    def _read(self, file: Path, text: str) -> None:
        suffix = file.suffix.lower()
        if suffix in _TABLES:
            if (rows := read_label_table(text, file, self._chosen)) is None:
                self.skipped.append((file, "the table has no header that names a file and a label"))
            self._listing(rows or [])
        elif suffix == ".txt":
            self._read_txt(file, text)
        elif suffix == ".json":
            found = read_json_labels(text, file)
            is_own = len(found) == 1 and self._names.beside(file)
            self._own_file(found[0]) if is_own else self._listing(found)
        elif (document := parse_xml(text)) is None:
            if not text.strip() and self._names.beside(file):
                raise DamagedLabelsError("it is empty")
        elif document.tag == "annotation":
            self._own_file(read_voc(document, file))
        else:
            self._listing(read_cvat(document, file))

    def _read_txt(self, file: Path, text: str) -> None:
        is_beside = bool(self._names.beside(file))
        if is_beside or not (is_split_list(file) or is_name_list(file)):
            try:
                return self._own_file(Annotation(file, "", read_boxes(text)))
            except UnusableBoxesError as error:
                if is_beside or self._names.named(file.stem, file).images:
                    return self._own_file(Annotation(file, "", problem=str(error)))
        if is_split_list(file) and (split := split_mentioned(file.stem)):
            for written in listed_images(text):
                if len(found := self._names.named(written, file).images) == 1:
                    self.splits[found[0]].add(split)
        rows: list[Annotation] | None = read_labelled_list(text, file)
        with suppress(FedfireError):  # Most text files are no tables.
            if not rows and "\t" in text:
                rows = read_label_table(text, file, self._chosen)
        return self._listing(rows or [])

    def _own_file(self, annotation: Annotation) -> None:
        """Its name counts before the one inside, which goes stale when files are renamed."""
        if images := self._names.beside(annotation.file):
            meant = [own for own in images if own.name == annotation.image] or images
            self._matches += [(annotation, Match([image])) for image in meant]
        else:
            self._strays[annotation.file.parent].append(annotation)

    def _listing(self, rows: Iterable[Annotation]) -> None:
        for row in rows:
            match = self._names.named(row.image, row.file, row.split)
            if len(match.images) == 1:
                self._matches.append((row, match))
            else:
                self._unmatched(row, row.image, match)

    def _unmatched(self, row: Annotation, name: str, match: Match) -> None:
        problem = f"matches {len(match.images)} images" if match.images else "was not found"
        where = f" (line {row.line})" if row.line else ""
        self.skipped.append((row.file, f"{name!r}{where} {problem}"))
        for image in match.images if not row.is_tag else ():  # It must not pass for background.
            unsure = replace(row, problem=f"{row.file.name} may mean another image of its name")
            self._matches.append((unsure, Match([image], is_loose=True)))

    def _match_strays(self) -> None:
        """Label files far from their images belong to the nearest ones that any of them names."""
        mirrored = {annotation.file.parent for annotation, _ in self._matches}
        for folder, strays in self._strays.items():
            found = []
            for own in strays:
                match = (
                    Match([]) if folder in mirrored else self._names.named(own.file.stem, own.file)
                )
                if own.image and not match.images:
                    match = self._names.named(own.image, own.file)._replace(is_loose=True)
                near = self._names.nearness(match.images[0], own.file) if match.images else -1
                found.append((own, match, near))
            nearest = max(near for *_, near in found)
            if folder in mirrored:
                nearest = sum(not is_layout_name(name) for name in folder.parts[1:]) - 1
            elif not any(own.marks or own.image for own in strays):
                continue  # Empty files and notes that happen to have an image's name.
            for own, match, near in found:
                if not match.images or near < nearest:
                    self._orphans[folder] += bool(own.marks)
                elif len(match.images) == 1:
                    self._matches.append((own, match))
                else:
                    self._unmatched(own, own.file.stem, match)

    def _attach(self) -> None:
        """A loose match counts only for an image that nothing else claims."""
        claims = defaultdict(list)
        for annotation, match in self._matches:
            claims[match.images[0]].append((annotation, match.is_loose))
        for image, own in claims.items():
            firm = [annotation for annotation, is_loose in own if not is_loose]
            loose = [annotation for annotation, is_loose in own if is_loose]
            if firm or len({(one.file, one.image) for one in loose}) > len({o.file for o in loose}):
                self.skipped += [
                    (one.file, f"{one.image!r} was not found") for one in loose if not one.problem
                ]
                loose = [] if firm else [replace(loose[0], problem="several entries may mean it")]
            self.annotations[image] = [self._named(one, image) for one in firm + loose]

    def _named(self, annotation: Annotation, image: Path) -> Annotation:
        """With the names that a list gives to its class numbers."""
        if annotation.categories or all(mark.category.name for mark in annotation.marks):
            return annotation
        names: Mapping[int, str] = self._lists.names(annotation.file.parent, image.parent)
        meanings = {number: meaning(name) for number, name in names.items()}
        # A table's 1 and 0 are yes and no, whatever the boxes beside it are called.
        if annotation.is_tag and "no_fire" not in meanings.values():
            return annotation
        fires = [number for number, label in self._chosen.numbers.items() if label == "fire"]
        if any(meanings.get(number) in {"smoke", "no_fire"} for number in fires):
            return annotation  # The user says that the list is wrong.
        categories = {
            number: Category(name if whole_number(name) is None else "", number)
            for number, name in names.items()
        }
        marks = tuple(
            mark
            if (own := mark.category.number) not in categories
            else Mark(categories[own], mark.region)
            for mark in annotation.marks
        )
        return replace(annotation, marks=marks, categories=frozenset(categories.values()))

    def _find_sparse(self, images: Sequence[Path]) -> None:
        """YOLO needs no file for an image without objects, and a table of boxes no row."""
        files: dict[Path, set[Path]] = defaultdict(set)
        complete = {own.file for own, _ in self._matches if own.line and not own.marks}
        for image, annotations in self.annotations.items():
            for own in annotations:
                is_yolo = own.file.suffix.lower() == ".txt" and not own.image
                is_box_row = own.line and own.file not in complete and not own.is_tag
                if (is_yolo and own.marks) or (is_box_row and any(m.region for m in own.marks)):
                    files[image.parent].add(own.file.parent if is_yolo else own.file)
        lost = self._orphans + Counter(file for file, _ in self.skipped)
        bare = Counter(image.parent for image in images if image not in self.annotations)
        # Labels without images, beside images without labels, suggest that names have changed.
        self.sparse = {
            folder
            for folder, own in files.items()
            if 2 * sum(map(lost.__getitem__, own)) < bare[folder]
        }


def _upwards(folder: Path) -> tuple[Path, ...]:
    return folder, *folder.parents


def _files_above(root: Path) -> list[Path]:
    """A set's ``data.yaml`` lies above its ``train`` folder, which may be all that was named."""
    files: list[Path] = []
    for folder in _upwards(root):
        if not (split_named(folder.name) or is_layout_name(folder.name)):
            break
        with suppress(OSError):
            files += sorted(folder.parent.iterdir())
    return files
