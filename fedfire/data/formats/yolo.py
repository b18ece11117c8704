"""YOLO and Darknet: a text file for each image, with a line for each box, turned box or polygon.

    1 0.31 0.52 0.40 0.25

The names of the class numbers are in another file; see ``class_lists``.
"""

import re

from fedfire.data.formats.annotation import SHARES, Annotation, Category, Mark, around, spanning
from fedfire.data.formats.class_lists import is_class_list
from fedfire.data.formats.given_splits import splits_listed_by
from fedfire.data.formats.reader import DamagedLabelsError, LabelFile, Reader
from fedfire.data.text_files import number

MAX_SHARE = 1.5  # A box may stick out of the picture. Larger numbers are pixels.


def recognises(file: LabelFile) -> bool:
    return file.has_image or not (is_class_list(file.path) or splits_listed_by(file.path))


def read(file: LabelFile) -> list[Annotation]:
    try:
        marks = read_boxes(file.text)
    except DamagedLabelsError as error:  # It may be a caption or a note, and no label file.
        problem = f"{file.path.name} is unusable: {error}"
        return [Annotation(file.path, problem=problem, is_sidecar=True)]
    return [Annotation(file.path, marks=marks, is_sidecar=True, omits_empty=True)]


READER = Reader("YOLO", {".txt"}, "a .txt file of boxes for each image", recognises, read)


def read_boxes(text: str) -> tuple[Mark, ...]:
    lines = (_fields(line.partition("#")[0]) for line in text.splitlines())
    return tuple(_mark(fields) for fields in lines if fields)


def box_classes(text: str) -> set[int]:
    numbers = set()
    for mark in read_boxes(text):
        if mark.category.number is None:
            raise DamagedLabelsError("it has names for class numbers")
        numbers.add(mark.category.number)
    return numbers


def _fields(line: str) -> list[str]:
    """Commas are decimal ones if something else parts the fields."""
    fields = re.findall(r"[^\s;|\"]+", line)
    if len(fields) < 5:
        fields = [field.strip().strip('"') for field in line.split(",")]
    fields = [field.strip(",;|") for field in fields]
    return [field for field in fields if field]


def _mark(fields: list[str]) -> Mark:
    values = [number(field) for field in fields]
    if len(fields) in {9, 10} and None not in values[:8] and values[8] is None:
        return Mark(Category(fields[8]), around(fields[:8], None))  # DOTA: corners, then a name.

    # The class is a number, or a name of one or more words.
    words = [index for index, value in enumerate(values) if value is None]
    class_length = 1 + max(words, default=0)
    category = Category.written(" ".join(fields[:class_length]))
    positions = [value for value in values[class_length:] if value is not None]
    is_numbered = category.number is not None and category.number >= 0
    if len(positions) < 4 or not (is_numbered or values[0] is None):
        raise DamagedLabelsError("it is not in YOLO format")

    if max(positions[:4]) > MAX_SHARE:  # Tools disagree on what the four numbers are then.
        return Mark(category)
    if len(positions) < 6:  # A fifth number is a confidence.
        return Mark(category, spanning(positions[:4], SHARES, centred=True))
    return Mark(category, around(positions[: len(positions) // 2 * 2], SHARES))
