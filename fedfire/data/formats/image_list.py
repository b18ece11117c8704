"""A text file with an image on each line, and after it its class or, in Keras YOLO, its boxes.

a.jpg 1
a.jpg 8,10,40,30,1 52,4,70,22,0
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from fedfire.data.formats.annotation import Annotation, Category, Mark, around
from fedfire.data.formats.reader import LabelFile, Reader
from fedfire.data.text_files import folded
from fedfire.data.vocabulary import split_mentioned

_LINE = re.compile(r"(.+?\.(?:jpe?g|png|bmp|webp|tiff?|avif|heic))(?:[\s,;]+(.*))?", re.IGNORECASE)
_BOX = re.compile(r"([-\d.]+,){4}\d+")
_CLASS = re.compile(r"[\w -]+|\d+\.0*")


class Line(NamedTuple):
    """One line of a list: an image's path, and the ``rest`` that follows it."""

    number: int
    image: str
    rest: str


def recognises(file: LabelFile) -> bool:
    name = file.path.stem
    if file.has_image or not (split_mentioned(name) or re.search("label|annotation", folded(name))):
        return False
    lines = _lines(file.text)
    return _has_boxes(lines) or (bool(lines) and all(_CLASS.fullmatch(line.rest) for line in lines))


def read(file: LabelFile) -> Iterator[Annotation]:
    lines = _lines(file.text)
    has_boxes = _has_boxes(lines)
    for line in lines:
        marks = _boxes(line.rest) if has_boxes else (Mark(Category.written(line.rest)),)
        yield Annotation(file.path, line.image, marks, is_tag=not has_boxes, line=line.number)


READER = Reader(
    "a list of images",
    {".txt"},
    "train.txt, labels.txt or the like, with an image and its class on each line",
    recognises,
    read,
)


def image_in(line: str) -> str:
    """The line without any label."""
    match = _LINE.fullmatch(line.strip())
    return match[1] if match else line.strip()


def _lines(text: str) -> list[Line]:
    lines = []
    for number, line in enumerate(text.splitlines(), start=1):
        match = _LINE.fullmatch(line.strip())
        if match:
            lines.append(Line(number, match[1], (match[2] or "").strip()))
    return lines


def _has_boxes(lines: list[Line]) -> bool:
    words = [word for line in lines for word in line.rest.split()]
    return bool(words) and all(map(_BOX.fullmatch, words))


def _boxes(written: str) -> tuple[Mark, ...]:
    boxes = (box.split(",") for box in written.split())
    return tuple(Mark(Category.written(box[4]), around(box[:4], None)) for box in boxes)
