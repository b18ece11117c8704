"""LabelMe: a JSON file for each image, with shapes, and flags for the whole image.

{"imagePath": "a.jpg", "flags": {}, "shapes": [{"label": "fire", "points": [[8, 10], ...
"""

from collections.abc import Mapping
from typing import Any

from fedfire.data.formats.annotation import Annotation, Category, Mark, Size, around, size_of
from fedfire.data.formats.reader import LabelFile, Reader


def recognises(file: LabelFile) -> bool:
    return isinstance(file.json, dict) and {"shapes", "imagePath"} <= file.json.keys()


def read(file: LabelFile) -> list[Annotation]:
    document = file.json
    size = size_of(document.get("imageWidth"), document.get("imageHeight"))
    flags = document.get("flags") or {}
    tags = [Mark(Category.written(name)) for name, is_set in flags.items() if is_set]
    shapes = [_mark(shape, size) for shape in document["shapes"]]
    image = str(document["imagePath"])
    return [Annotation(file.path, image, (*tags, *shapes), is_tag=not shapes, is_sidecar=True)]


READER = Reader("LabelMe", {".json"}, 'JSON with "shapes" and "imagePath"', recognises, read)


def _mark(shape: Mapping[str, Any], size: Size | None) -> Mark:
    category = Category.written(shape["label"])
    if shape.get("shape_type") == "circle":  # Its points are the centre and one on the rim.
        return Mark(category)
    outline = [position for point in shape.get("points", ()) for position in point]
    return Mark(category, around(outline, size))
