"""Reads text files with an image on each line: a split's members, perhaps with their labels."""

import re
from pathlib import Path

from fedfire.data.formats.annotation import Annotation, Category, Mark, around
from fedfire.data.text_files import folded
from fedfire.data.vocabulary import Split, split_mentioned, split_named

_LABELLED = re.compile(r"(.+?\.(?:jpe?g|png|bmp|webp|tiff?|avif|heic))(?:[\s,;]+(.*))?", re.I)
_BOX = re.compile(r"([-\d.]+,){4}\d+")


def listed_splits(path: Path) -> set[Split]:
    """Those that a list is of, as Darknet's ``train.txt`` or VOC's ``trainval.txt``."""
    if (name := folded(path.stem).removesuffix("_list")) == "trainval":
        return {"train", "validation"}
    return {split} if (split := split_named(name)) else set()


def listed_images(text: str) -> list[str]:
    lines = filter(None, map(str.strip, text.splitlines()))
    return [match[1] if (match := _LABELLED.fullmatch(line)) else line for line in lines]


def read_labelled_list(text: str, path: Path) -> list[Annotation]:
    """Lines of ``a.jpg 1``, or of Keras YOLO's ``a.jpg left,top,right,bottom,class ...``."""
    if not (split_mentioned(path.stem) or re.search("label|annotation", folded(path.stem))):
        return []
    lines = [
        (at, match[1], (match[2] or "").strip())
        for at, line in enumerate(text.splitlines(), start=1)
        if (match := _LABELLED.fullmatch(line.strip()))
    ]
    rests = [rest for *_, rest in lines]
    if any(rests) and all(_BOX.fullmatch(box) for rest in rests for box in rest.split()):
        return [Annotation(path, image, _boxes(rest), line=at) for at, image, rest in lines]
    if not all(re.fullmatch(r"[\w -]+|\d+\.0*", rest) for rest in rests):
        return []
    return [
        Annotation(path, image, (Mark(Category.written(rest)),), is_tag=True, line=at)
        for at, image, rest in lines
    ]


def _boxes(written: str) -> tuple[Mark, ...]:
    boxes = (box.split(",") for box in written.split())
    return tuple(Mark(Category.written(box[4]), around(box[:4], None)) for box in boxes)
