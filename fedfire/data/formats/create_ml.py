"""Create ML: a JSON list of images, each with boxes by their centres, or with names.

[{"image": "a.jpg", "annotations": [{"label": "fire", "coordinates": {"x": 24, ...
"""

from collections.abc import Iterator, Mapping
from typing import Any

from fedfire.data.formats.annotation import Annotation, Category, Mark, spanning
from fedfire.data.formats.reader import LabelFile, Reader


def recognises(file: LabelFile) -> bool:
    match file.json:
        case [{"image": str(), "annotations": list()}, *_]:
            return True
    return False


def read(file: LabelFile) -> Iterator[Annotation]:
    is_sidecar = file.has_image and len(file.json) == 1  # As labelImg writes it.
    for image in file.json:
        things = image["annotations"]
        yield Annotation(
            file.path,
            str(image["image"]),
            tuple(map(_mark, things)),
            is_tag=all(isinstance(thing, str) for thing in things),
            is_sidecar=is_sidecar,
        )


READER = Reader(
    "Create ML", {".json"}, 'a JSON list with "image" and "annotations"', recognises, read
)


def _mark(thing: str | Mapping[str, Any]) -> Mark:
    if isinstance(thing, str):
        return Mark(Category.written(thing))
    box = map(thing.get("coordinates", {}).get, ("x", "y", "width", "height"))
    return Mark(Category.written(thing["label"]), spanning(box, None, centred=True))
