"""CVAT for images: one XML file with the shapes and tags of all images.

<annotations><image name="a.jpg"><box label="fire" xtl="8" ytl="10" xbr="40" ybr="30"/>...
"""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from fedfire.data.formats.annotation import Annotation, Category, Mark, Size, around, size_of
from fedfire.data.formats.reader import DamagedLabelsError, LabelFile, Reader
from fedfire.data.vocabulary import split_named

_CORNERS = ("xtl", "ytl", "xbr", "ybr")
_PRESENCE = {"present", "is_present", "exists", "value"}
_DENIALS = {"false", "no", "0"}


def recognises(file: LabelFile) -> bool:
    return file.xml.tag == "annotations"


def read(file: LabelFile) -> Iterator[Annotation]:
    if file.xml.find("track") is not None:
        raise DamagedLabelsError("video tracks are not read; export it as CVAT for images")
    for image in file.xml.iterfind("image"):
        size = size_of(image.get("width"), image.get("height"))
        shapes = [shape for shape in image if "label" in shape.attrib]
        yield Annotation(
            file.path,
            image.attrib["name"],
            tuple(_mark(shape, size) for shape in shapes),
            is_tag=all(shape.tag == "tag" for shape in shapes),
            split=split_named(image.get("subset", "")),
        )


READER = Reader("CVAT", {".xml"}, "XML whose root is <annotations>", recognises, read)


def _mark(shape: Element, size: Size | None) -> Mark:
    label = shape.attrib["label"]
    for attribute in shape.iterfind("attribute"):
        name = attribute.get("name", "")
        is_denied = (attribute.text or "").strip().lower() in _DENIALS
        if is_denied and name.strip().lower() in {*_PRESENCE, label.strip().lower()}:
            raise DamagedLabelsError(
                f"a label {label!r} is denied by its attribute {name!r}; use another label"
            )

    category = Category.written(label)
    if "points" in shape.attrib:
        return Mark(category, around(re.split("[,;]", shape.attrib["points"]), size))
    return Mark(category, around(map(shape.get, _CORNERS), size))
