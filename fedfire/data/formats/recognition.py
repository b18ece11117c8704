"""Recognises each label file's format by its marker, and has it read."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from fedfire.data.formats import (
    coco,
    create_ml,
    cvat,
    image_list,
    label_studio,
    labelme,
    table,
    voc,
    yolo,
)
from fedfire.data.formats.annotation import Annotation
from fedfire.data.formats.class_names import ChosenClasses
from fedfire.data.formats.image_index import ImageIndex
from fedfire.data.formats.reader import DamagedLabelsError, LabelFile, Reader
from fedfire.data.vocabulary import FormatName

# The first reader that recognises a file gets it, so those with the plainest markers come last.
READERS: dict[FormatName, Reader] = {
    "coco": coco.READER,
    "labelme": labelme.READER,
    "label-studio": label_studio.READER,
    "create-ml": create_ml.READER,
    "voc": voc.READER,
    "cvat": cvat.READER,
    "list": image_list.READER,
    "csv": table.READER,
    "yolo": yolo.READER,
}

_UNREAD_SUFFIXES = {".xlsx", ".xls", ".ods", ".parquet", ".jsonl", ".tfrecord", ".record", ".mat"}


@dataclass
class LabelFiles:
    """All that the label files below one folder say."""

    annotations: list[Annotation] = field(default_factory=list)
    formats: dict[Path, FormatName] = field(default_factory=dict)  # Of each file that was read.
    skipped: list[tuple[Path, str]] = field(default_factory=list)
    damaged: list[Path] = field(default_factory=list)  # Those that may hold unread labels.


def read_label_files(
    paths: Iterable[Path], index: ImageIndex, chosen: ChosenClasses, only: FormatName | None
) -> LabelFiles:
    """Read the files of every format, or of ``only`` one."""
    result = LabelFiles()
    for path in paths:
        suffix = path.suffix.lower()
        if suffix in _UNREAD_SUFFIXES and not only:
            result.skipped.append((path, "this format is not read; if it has labels, export a CSV"))
            result.damaged.append(path)
        # Label Studio's storage calls a file by a number alone.
        if not suffix and not path.name.isdecimal():
            continue
        readers = {
            name: reader
            for name, reader in READERS.items()
            if suffix in reader.suffixes and only in (None, name)
        }
        if readers:
            _read(LabelFile(path, bool(index.beside(path)), chosen), readers, result)
    return result


def _read(file: LabelFile, readers: dict[FormatName, Reader], result: LabelFiles) -> None:
    try:
        name = next((name for name, reader in readers.items() if reader.recognises(file)), None)
        if name:
            result.annotations += list(readers[name].read(file))
            result.formats[file.path] = name
        elif file.path.suffix.lower() in table.SUFFIXES:
            result.skipped.append((file.path, "it has no header such as file,label"))
            result.damaged.append(file.path)
        return
    except DamagedLabelsError as error:
        reason = str(error)
    except OSError as error:
        reason = str(error.strerror).lower()
    except KeyError as error:
        reason = f"an entry lacks {error}"
    except (TypeError, AttributeError, ValueError, IndexError, RecursionError):
        reason = "its entries are not what the format has"

    if file.has_image:  # Which must not pass for an image without a label file.
        problem = f"{file.path.name} is unusable: {reason}"
        result.annotations.append(Annotation(file.path, problem=problem, is_sidecar=True))
        return
    result.skipped.append((file.path, reason))
    if file.path.exists():
        result.damaged.append(file.path)
