"""Reads Pascal VOC, with a file for each image, and CVAT's one file for all images."""

import re
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from fedfire.data.formats.annotation import (
    Annotation,
    Category,
    DamagedLabelsError,
    Mark,
    Region,
    Size,
    around,
    size_of,
)
from fedfire.data.vocabulary import split_named

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def parse_xml(text: str) -> Element | None:
    """The document with its tags in lower case, or None if it is not about labels."""
    if not re.search(r"<(\w+:)?annotations?[\s>/]", text, re.IGNORECASE):
        return None
    if "<!ENTITY" in text:  # Entities can fill the memory, and no labelling tool writes them.
        raise DamagedLabelsError("it declares XML entities, which are refused")
    try:
        root = ElementTree.fromstring(text.strip())
    except (ElementTree.ParseError, ValueError) as error:
        raise DamagedLabelsError(f"it is not valid XML ({error})") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def read_voc(root: Element, path: Path) -> Annotation:
    size = size_of(root.findtext("size/width"), root.findtext("size/height"))
    objects = list(root.iter("object"))
    names = [(own.findtext("name") or own.get("name") or "").strip() for own in objects]
    marks = tuple(
        Mark(Category.written(name), _voc_region(own, size))
        for name, own in zip(names, objects, strict=True)
        if (own.findtext("deleted") or "").strip() != "1"
    )
    problem = "" if all(names) else f"an object in {path.name} has no name"
    return Annotation(path, (root.findtext("filename") or "").strip(), marks, problem=problem)


def read_cvat(root: Element, path: Path) -> list[Annotation]:
    names = root.iterfind("meta//labels/label/name")
    categories = frozenset(Category.written(own.text) for own in names)
    annotations = []
    for image in root.iterfind("image"):
        size = size_of(image.get("width"), image.get("height"))
        marks = tuple(
            Mark(Category.written(shape.get("label")), _cvat_region(shape, size))
            for shape in image
            if shape.get("label")
        )
        split = split_named(image.get("subset", ""))
        annotations.append(Annotation(path, image.get("name", ""), marks, categories, split=split))
    return annotations


def _voc_region(thing: Element, size: Size | None) -> Region | None:
    return around((thing.findtext(f"bndbox/{corner}") for corner in _CORNERS), size)


def _cvat_region(shape: Element, size: Size | None) -> Region | None:
    if points := shape.get("points"):
        return around(re.split("[,;]", points), size)
    return around(map(shape.get, ("xtl", "ytl", "xbr", "ybr")), size)
