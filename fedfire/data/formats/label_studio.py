"""Label Studio: its JSON, JSON-MIN and CSV exports, and the files of a target storage.

An annotation is a list of answers, each to one question of the project:

    {"from_name": "scene", "value": {"choices": ["Fire"]}}
    {"from_name": "boxes", "value": {"x": 10, "y": 25, ..., "rectanglelabels": ["Fire"]}}

JSON-MIN and the CSV have a row for each annotation, and a column for each question.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from fedfire.data.formats import table
from fedfire.data.formats.annotation import Annotation, Category, Mark, Region, around, spanning
from fedfire.data.formats.reader import DamagedLabelsError, LabelFile, Reader
from fedfire.data.media.images import is_image_name
from fedfire.data.text_files import SEPARATORS, flag, plain_word, table_lines
from fedfire.data.vocabulary import Label, label_named

Entry: TypeAlias = Mapping[str, Any]

_PERCENT = (100, 100)
_BOOKKEEPING = re.compile(r"annotat(ionid|or)|(cre|upd)atedat|leadtime|id|agreement|")
# A bare yes or no is about fire only under a question that is called so, or by a default name.
_FIRE_QUESTION = re.compile(r"(is|has)?fire|choices?|labels?|class|")
_SMOKE_QUESTION = re.compile(r"(is|has)?smoke")


class _Answer(NamedTuple):
    """What one question got, or one region of it."""

    question: str
    value: Entry


def recognises(file: LabelFile) -> bool:
    if file.path.suffix.lower() in table.SUFFIXES:
        return bool(re.search(r"\bannotation[_ ]id\b", file.text[:4096], re.IGNORECASE))
    match file.json:
        case [{"data": dict(), "annotations": list()} | {"annotation_id": _}, *_]:
            return True
        case {"data": dict(), "annotations": list()} | {"task": {"data": dict()}, "result": _}:
            return True
    return False


def read(file: LabelFile) -> Iterator[Annotation]:
    if file.path.suffix.lower() in table.SUFFIXES:
        return _read_rows(_csv_rows(file), file.path)
    match file.json:
        case {"task": task, "result": _}:  # A storage's file for one annotation.
            return _read_tasks([{**task, "annotations": [file.json]}], file.path)
        case dict():  # A storage's file for one task.
            return _read_tasks([file.json], file.path)
        case [{"annotation_id": _}, *_]:
            return _read_rows(file.json, file.path)
    return _read_tasks(file.json, file.path)


READER = Reader(
    "Label Studio",
    {".json", "", *table.SUFFIXES},
    'JSON tasks with "data", or rows with an "annotation_id"',
    recognises,
    read,
)


def _read_tasks(tasks: Sequence[Entry], path: Path) -> Iterator[Annotation]:
    """A task that nobody has finished has no label, and a model's prediction is none."""
    for task in tasks:
        image = task["data"].get(_image_key(task["data"]))
        for annotation in task["annotations"]:
            if image and not annotation.get("was_cancelled"):
                answers = [
                    _Answer(result.get("from_name", ""), result["value"])
                    for result in annotation["result"]
                    if result.get("type") != "relation"
                ]
                yield _annotation(path, str(image), answers)


def _read_rows(rows: Sequence[Entry], path: Path) -> Iterator[Annotation]:
    rows = [row for row in rows if row["annotation_id"]]
    if not rows:
        return
    image_key = _image_key(rows[0])
    questions = _questions(rows, image_key)
    for row in rows:
        answers = [answer for key in questions for answer in _cell_answers(key, row.get(key))]
        yield _annotation(path, str(row[image_key]), answers)


def _csv_rows(file: LabelFile) -> list[Entry]:
    """The rows as JSON-MIN has them."""
    for separator in SEPARATORS:
        lines = (cells for _, cells in table_lines(file.text, separator, file.path))
        for header in lines:
            keys = ["annotation_id" if plain_word(key) == "annotationid" else key for key in header]
            if "annotation_id" in keys:
                rows = (cells for cells in lines if any(cells) and cells != header)
                return [dict(zip(keys, map(_parsed, cells), strict=False)) for cells in rows]
    raise DamagedLabelsError("it has no column annotation_id")


def _parsed(cell: str) -> object:
    with suppress(ValueError):
        if cell.startswith(("[", "{")):
            return json.loads(cell)
    return cell


def _image_key(entry: Entry) -> str:
    """A project may give its image any key. A signed address has more after the file's name."""
    for key, value in entry.items():
        if isinstance(value, str) and any(map(is_image_name, value.split("?"))):
            return key
    return "image"


def _questions(rows: Sequence[Entry], image_key: str) -> list[str]:
    """The columns that hold classes, and not a task's other data. Failing any, all of them."""
    keys = dict.fromkeys(key for row in rows for key in row if key != image_key)
    columns = [key for key in keys if not _BOOKKEEPING.fullmatch(plain_word(key))]
    if not columns:
        raise DamagedLabelsError("it has no column of labels")

    def holds_classes(key: str) -> bool:
        cells = [row.get(key) for row in rows]
        return bool(_hazard_asked(key)) or any(
            isinstance(cell, list | dict) or label_named(str(cell or "")) for cell in cells
        )

    return [key for key in columns if holds_classes(key)] or columns


def _cell_answers(question: str, cell: object) -> list[_Answer]:
    """A lone choice is written bare."""
    if cell is None or cell == "":
        return []
    values = cell if isinstance(cell, list) else [cell]
    return [
        _Answer(question, value if isinstance(value, dict) else {"choices": [value]})
        for value in values
    ]


def _annotation(path: Path, image: str, answers: Sequence[_Answer]) -> Annotation:
    marks = [
        Mark(category, _region(answer.value))
        for answer in answers
        for category in _categories(answer)
    ]
    # A region and its class may be two answers. A region without a class is not the lack of one.
    regions = {_region(answer.value) for answer in answers} - {None}
    if regions - {mark.region for mark in marks}:
        marks.append(Mark(Category("unlabelled")))
    if answers and not marks:
        return Annotation(path, image, problem=f"its answers in {path.name} name no class")

    has_objects = any(key.endswith("labels") for answer in answers for key in answer.value)
    return Annotation(path, image, tuple(marks), is_tag=not (regions or has_objects))


def _categories(answer: _Answer) -> Iterator[Category]:
    for kind, written in answer.value.items():
        names = [written] if isinstance(written, str) else written
        if kind == "taxonomy":
            yield from map(_taxon, names)
        elif kind == "choices":
            yield from (_choice(answer.question, str(name)) for name in names)
        elif kind.endswith("labels"):
            yield from map(Category.written, names)


def _taxon(path: Sequence[str]) -> Category:
    """A class of a taxonomy, which is written as the path to it."""
    if len(path) == 1:
        return Category.written(path[0])
    return Category(path[-1], parents=tuple(path[:-1]))


def _choice(question: str, name: str) -> Category:
    """Yes and no mean nothing without their question."""
    is_yes = flag(name)
    hazard = _hazard_asked(question)
    if is_yes is None or hazard == "fire":
        return Category.written(name)
    if hazard == "smoke":
        return Category("smoke" if is_yes else "no smoke")
    return Category(f"{question}/{name}")


def _hazard_asked(question: str) -> Label | None:
    if _FIRE_QUESTION.fullmatch(plain_word(question)):
        return "fire"
    return "smoke" if _SMOKE_QUESTION.fullmatch(plain_word(question)) else None


def _region(value: Entry) -> Region | None:
    box = map(value.get, ("x", "y", "width", "height"))
    outline = (position for point in value.get("points", ()) for position in point)
    return spanning(box, _PERCENT) or around(outline, _PERCENT)
