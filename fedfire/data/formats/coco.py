"""COCO: one JSON file with a list of images, one of classes and one of objects.

{"images": [{"id": 1, "file_name": "a.jpg"}], "categories": [{"id": 1, "name": "fire"}],
 "annotations": [{"image_id": 1, "category_id": 1, "bbox": [8, 10, 32, 20]}]}
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from fedfire.data.formats.annotation import (
    Annotation,
    Category,
    Mark,
    Size,
    around,
    size_of,
    spanning,
)
from fedfire.data.formats.reader import DamagedLabelsError, LabelFile, Reader
from fedfire.data.text_files import whole_number

Id: TypeAlias = int | str
Entry: TypeAlias = Mapping[str, Any]

_ROBOFLOW_FILE = "_annotations.coco.json"


def recognises(file: LabelFile) -> bool:
    match file.json:
        case {"annotations": [{"caption": _}, *_]}:
            return False
        case {"images": list(), "categories": _} | {"images": list(), "annotations": _}:
            return True
    return False


def read(file: LabelFile) -> Iterator[Annotation]:
    document = file.json
    images = {_id(image["id"]): image for image in document["images"]}
    categories = {_id(entry["id"]): _category(entry) for entry in document.get("categories") or []}
    objects: dict[Id, list[Entry]] = defaultdict(list)
    for entry in document.get("annotations") or []:
        objects[_id(entry["image_id"])] += entry.get("segments_info", [entry])

    # In each of these cases, an image with flames could pass for one without objects.
    orphans = sorted(objects.keys() - images.keys(), key=str)
    if len(images) < len(document["images"]):
        raise DamagedLabelsError("several of its images have the same id")
    if 2 * len(orphans) > len(objects):
        raise DamagedLabelsError("most of its annotations have the id of no image")
    if not objects and file.path.name != _ROBOFLOW_FILE:  # A test split with secret labels.
        raise DamagedLabelsError("it lists images, but no annotations")

    # They are reported like any other annotation whose image is missing.
    images |= {image_id: {"file_name": f"image_id {image_id}"} for image_id in orphans}
    for image_id, image in images.items():
        name = image.get("file_name") or image.get("filename") or image.get("coco_url", "")
        size = size_of(image.get("width"), image.get("height"))
        marks = tuple(_mark(thing, categories, size) for thing in objects[image_id])
        yield Annotation(file.path, str(name), marks, has_class_list=bool(categories))


READER = Reader("COCO", {".json"}, 'JSON with "images" and "annotations"', recognises, read)


def _id(written: object) -> Id:
    text = str(written).strip()
    if text.isdecimal():  # Through a float, a long id would lose digits.
        return int(text)
    value = whole_number(text)
    return text if value is None else value


def _category(entry: Entry) -> Category:
    """A name that is a number is what the user sees, so it takes the id's place."""
    category = Category.written(entry["name"])
    return category._replace(number=whole_number(entry["id"])) if category.name else category


def _mark(thing: Entry, categories: Mapping[Id, Category], size: Size | None) -> Mark:
    category_id = _id(thing["category_id"])
    category = categories.get(category_id) or Category.written(category_id)
    return Mark(category, spanning(thing.get("bbox") or (), size) or around(_outline(thing), size))


def _outline(thing: Entry) -> list[object]:
    polygons = thing.get("segmentation")
    if not isinstance(polygons, list):  # A run-length mask.
        return []
    outline = []
    for polygon in polygons:
        outline += polygon if isinstance(polygon, list) else [polygon]
    return outline
