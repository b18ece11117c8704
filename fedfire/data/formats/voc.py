"""Pascal VOC: an XML file for each image.

<annotation><filename>a.jpg</filename><object><name>fire</name><bndbox>...
"""

from xml.etree.ElementTree import Element

from fedfire.data.formats.annotation import Annotation, Category, Mark, Size, around, size_of
from fedfire.data.formats.reader import DamagedLabelsError, LabelFile, Reader

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_ABOUT_THE_IMAGE = {
    "folder",
    "filename",
    "path",
    "source",
    "owner",
    "size",
    "imagesize",
    "segmented",
    "metadata",
}


def recognises(file: LabelFile) -> bool:
    return file.xml.tag == "annotation"


def read(file: LabelFile) -> list[Annotation]:
    root = file.xml
    objects = list(root.iter("object"))
    others = {child.tag for child in root} - _ABOUT_THE_IMAGE
    if others and not objects:  # It must not pass for an image that shows nothing.
        raise DamagedLabelsError(f"it has <{min(others)}>, and no <object>")

    size = size_of(root.findtext("size/width"), root.findtext("size/height"))
    marks = tuple(_mark(thing, size) for thing in objects if _text(thing, "deleted") != "1")
    return [Annotation(file.path, _text(root, "filename"), marks, is_sidecar=True)]


READER = Reader("Pascal VOC", {".xml"}, "XML whose root is <annotation>", recognises, read)


def _mark(thing: Element, size: Size | None) -> Mark:
    name = _text(thing, "name") or thing.get("name", "").strip()
    if not name:
        raise DamagedLabelsError("an object has no name")
    corners = [_text(thing, f"bndbox/{corner}") for corner in _CORNERS]
    return Mark(Category.written(name), around(corners, size))


def _text(element: Element, path: str) -> str:
    return element.findtext(path, "").strip()
