"""Finds the images in a folder, and each one's label, source and split."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from fedfire.data.examples import is_ordinary_frame
from fedfire.data.images import has_video_suffix, is_image_name, walk
from fedfire.data.label_table import Row, read_label_table
from fedfire.data.vocabulary import Kind, Label, Split, label_named, reconciled, split_named
from fedfire.data.yolo import UnusableBoxesError, YoloLabels
from fedfire.errors import FedfireError


class Moment(NamedTuple):
    """``order`` sorts a camera's frames by time."""

    camera: Path
    order: str


@dataclass(frozen=True)
class Found:
    path: Path
    label: Label
    source: str
    split: Split | None
    kind: Kind | None = None
    moment: Moment | None = None
    unit: str | None = None

    def at(self, path: Path, camera: Path, order: str) -> "Found":
        """As an ordinary frame of that camera."""
        return replace(self, path=path, kind="frame", moment=Moment(camera, order))


@dataclass
class Scan:
    found: list[Found] = field(default_factory=list)
    skipped: list[tuple[Path, str]] = field(default_factory=list)


class _NoLabelError(Exception):
    """The message says why the image has no label."""


def scan(folders: Sequence[Path], fire_class: int | None = None, *, videos: bool = False) -> Scan:
    """Label every image below the folders. It is an error if none has a label."""
    result = Scan()
    for folder in folders:
        if not folder.is_dir():
            raise FedfireError(f"{folder} is not a folder; name the folder that holds the images.")
        _scan_folder(Path(os.path.abspath(folder)), fire_class, videos, result)
    if not result.found:
        example = "".join(f" ({path}: {reason})" for path, reason in result.skipped[:1])
        raise FedfireError(
            f"No labelled images in {', '.join(map(str, folders))}{example}; sort them into "
            "fire and no_fire folders, or add YOLO labels or a CSV with file and label columns."
        )
    return result


def _scan_folder(root: Path, fire_class: int | None, videos: bool, result: Scan) -> None:
    files = list(walk(root))
    images = [
        path for path in files if is_image_name(path.name) or (videos and has_video_suffix(path))
    ]
    rows = _rows_by_image(files, images, result)
    yolo = YoloLabels(files, fire_class)
    # The root's own name counts only if nothing inside is labelled: a whole corpus may be "fire".
    if (
        label_named(root.name)
        and not rows
        and not any(_folder_label(image, root) or yolo.box_file(image) for image in images)
    ):
        root = root.parent
    for image in images:
        if is_ordinary_frame(image):  # Its camera may have the name of a class or a split.
            in_place = Path(*image.parts[:-3], image.name)
            source = _source(in_place, root) if in_place.is_relative_to(root) else root.name
            result.found.append(Found(image, "no_fire", source, None))
            continue
        listed = rows.get(image, [])
        try:
            label = _label(_folder_label(image, root), listed, yolo, image)
        except (_NoLabelError, UnusableBoxesError) as error:
            result.skipped.append((image, str(error)))
            continue
        folders = (root.name, *image.relative_to(root).parts[:-1])
        splits = [row.split for row in listed] + [split_named(name) for name in folders[::-1]]
        source = (listed and listed[0].source) or _source(image, root)
        result.found.append(Found(image, label, source, next(filter(None, splits), None)))


def _label(by_folder: Label | None, rows: Sequence[Row], yolo: YoloLabels, image: Path) -> Label:
    if strange := next((row for row in rows if row.label is None), None):
        raise _NoLabelError(
            f"its label {strange.written_label!r} (line {strange.line}) "
            "is not fire, no fire or smoke"
        )
    claims = {row.label for row in rows}
    if box_file := yolo.box_file(image):
        try:
            claims.add(yolo.label(box_file))
        except UnusableBoxesError:
            if not (rows or by_folder):
                raise
    labels = [label for label in claims | {by_folder} if label]
    if not labels:
        raise _NoLabelError("no label in a class folder, a table or a YOLO file")
    if not (label := reconciled(labels)):
        raise _NoLabelError("conflicting labels in its folder, table or boxes")
    return label


def _folder_label(image: Path, root: Path) -> Label | None:
    nearest_first = image.relative_to(root).parts[-2::-1]
    return next(filter(None, map(label_named, nearest_first)), None)


def _source(image: Path, root: Path) -> str:
    """The first folder that names neither a split nor a class, above the class folder."""
    folders = image.relative_to(root).parts[:-1]
    classes = [at for at, name in enumerate(folders) if label_named(name)]
    above = folders[: classes[-1]] if classes else folders
    names = (*above, *reversed(root.parts))
    return next((n for n in names if not split_named(n) and n.lower() != "images"), root.name)


def _rows_by_image(
    files: Sequence[Path], images: Sequence[Path], result: Scan
) -> dict[Path, list[Row]]:
    rows = defaultdict(list)
    tables = [path for path in files if path.suffix.lower() in {".csv", ".tsv"}]
    names = _ImageNames(images if tables else [])
    for table in tables:
        if (listed := read_label_table(table)) is None:
            result.skipped.append((table, "the table has no header that names a file and a label"))
            continue
        for row in listed:
            matches = names.matching(row.file, table.parent)
            if len(matches) == 1:
                rows[matches[0]].append(row)
            else:
                problem = f"matches {len(matches)} images" if matches else "was not found"
                result.skipped.append((table, f"{row.file!r} (line {row.line}) {problem}"))
    return rows


class _ImageNames:
    """Looks up a path as it was typed: in any case, with either slash, in part or from afar."""

    def __init__(self, images: Sequence[Path]) -> None:
        self._by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for image in images:
            for parts in (_parts(str(image)), _parts(str(image.with_suffix("")))):
                for start in range(len(parts)):
                    self._by_ending[parts[start:]].append(image)

    def matching(self, written: str, table_folder: Path) -> list[Path]:
        parts = _parts(written)
        attempts = [_parts(os.path.normpath(table_folder.joinpath(*parts))), parts]
        if written.startswith(("/", "\\")) or written[1:2] == ":":  # From another computer.
            attempts += [parts[start:] for start in range(1, len(parts))]
        matches = next(filter(None, map(self._by_ending.get, attempts)), [])
        if len(matches) > 1:
            return [image for image in matches if image.is_relative_to(table_folder)] or matches
        return matches


def _parts(path: str) -> tuple[str, ...]:
    plain = path.replace("\\", "/").replace("\N{NO-BREAK SPACE}", " ").casefold()
    return PurePosixPath(unicodedata.normalize("NFC", plain)).parts
