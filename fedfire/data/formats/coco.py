"""Reads COCO's annotations."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fedfire.data.formats.annotation import (
    Annotation,
    Category,
    DamagedLabelsError,
    Mark,
    around,
    size_of,
    spanning,
)
from fedfire.data.text_files import whole_number

_ROBOFLOW = "_annotations.coco.json"


def read_coco(document: Mapping[str, Any], path: Path) -> list[Annotation]:
    things = document.get("annotations") or []
    if things and all("caption" in own for own in things):
        return []
    listed = document.get("categories") or []
    categories = {_id(own["id"]): _category(own) for own in listed}
    # Roboflow puts the project's name first, as the parent of the real classes.
    parents = {
        own.get("supercategory") for own in listed if own.get("supercategory") != own["name"]
    }
    declared = frozenset(own for own in categories.values() if own.name not in parents)
    by_image: dict[int | str, list[Any]] = defaultdict(list)
    for thing in things:
        by_image[_id(thing["image_id"])] += thing.get("segments_info", [thing])
    images = {_id(image["id"]): image for image in document["images"]}
    if len(images) < len(document["images"]):
        raise DamagedLabelsError("several of its images have the same id")
    if 2 * len(by_image.keys() - images.keys()) > len(by_image):
        raise DamagedLabelsError("most of its annotations have the id of no image")
    if not things and path.name != _ROBOFLOW:  # A test split whose labels are kept secret.
        raise DamagedLabelsError("it lists images, but no annotations")
    annotations = []
    for key, image in images.items():
        size, marks = size_of(image.get("width"), image.get("height")), []
        for thing in by_image[key]:
            own = _id(thing["category_id"])
            region = spanning(thing.get("bbox") or (), size) or around(_outline(thing), size)
            marks.append(Mark(categories.get(own) or Category.written(own), region))
        name = image.get("file_name") or image.get("filename") or image["coco_url"]
        annotations.append(Annotation(path, str(name), tuple(marks), declared))
    return annotations


def _id(written: object) -> int | str:
    if isinstance(written, int):  # Through a float, a long id would lose digits.
        return written
    if (text := str(written).strip()).isdecimal():
        return int(text)
    return text if (own := whole_number(text)) is None else own


def _category(listed: Mapping[str, Any]) -> Category:
    """A name that is a number is what the user sees, so it takes the id's place."""
    own = Category.written(listed["name"])
    return own._replace(number=whole_number(listed["id"])) if own.name else own


def _outline(thing: Mapping[str, Any]) -> list[object]:
    polygons = thing.get("segmentation")
    if not isinstance(polygons, list):
        return []
    return [at for own in polygons for at in (own if isinstance(own, list) else [own])]
