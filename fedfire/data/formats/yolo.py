"""Reads YOLO's label files: boxes, turned boxes and polygons."""

import re

from fedfire.data.formats.annotation import SHARES, Category, Mark, around, spanning
from fedfire.data.text_files import number

_MAX_SHARE = 1.5  # A box may stick out of the picture. Larger numbers are pixels.


class UnusableBoxesError(Exception):
    """The boxes give no label. The message says why."""


def read_boxes(text: str) -> tuple[Mark, ...]:
    lines = (line.partition("#")[0].strip() for line in text.splitlines())
    return tuple(_mark(fields) for line in lines if (fields := _fields(line)))


def box_classes(text: str) -> set[int]:
    numbers = {mark.category.number for mark in read_boxes(text)}
    if None in numbers:
        raise UnusableBoxesError("its label file has names for class numbers")
    return {own for own in numbers if own is not None}


def _fields(line: str) -> list[str]:
    """Commas are decimal ones if something else parts the fields."""
    if len(fields := re.findall(r"[^\s;|\"]+", line)) < 5:
        fields = [own.strip(' "') for own in line.split(",")]
    return [field for own in fields if (field := own.strip(",;|"))]


def _mark(fields: list[str]) -> Mark:
    values = list(map(number, fields))
    if len(fields) in {9, 10} and None not in values[:8] and values[8] is None:
        return Mark(Category(fields[8]), around(fields[:8], None))  # DOTA: corners, then a name.
    first = 1 + max((at for at, value in enumerate(values) if value is None), default=0)
    category = Category.written(" ".join(fields[:first]))
    places = [value for value in values[first:] if value is not None]
    is_class = values[0] is None or (category.number is not None and category.number >= 0)
    if len(places) < 4 or not is_class:
        raise UnusableBoxesError("its label file is not in YOLO format")
    if max(places[:4]) > _MAX_SHARE:  # Tools disagree on what the four numbers are then.
        return Mark(category)
    if len(places) < 6:  # A fifth number is a confidence.
        return Mark(category, spanning(places[:4], SHARES, centred=True))
    return Mark(category, around(places[: len(places) // 2 * 2], SHARES))
