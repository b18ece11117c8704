"""Tells the JSON formats apart, and reads the two small ones: LabelMe and Create ML."""

import json
import re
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
from fedfire.data.formats.coco import read_coco
from fedfire.data.formats.label_studio import read_short_tasks, read_tasks


def read_json_labels(text: str, path: Path) -> list[Annotation]:
    """Nothing if the file is about something else."""
    if not re.search(r'"(annotations|annotation_id|categories|shapes|file_name)"\s*:', text):
        return []
    try:
        match document := json.loads(text):
            case {"images": list(), "categories": _} | {"images": list(), "annotations": _}:
                return read_coco(document, path)
            case {"shapes": list(), "imagePath": _}:
                return [_labelme(document, path)]
            case [{"data": dict(), "annotations": list()}, *_]:
                return read_tasks(document, path)
            case [{"annotation_id": _}, *_]:
                return read_short_tasks(document, path)
            case [{"image": str(), "annotations": list()}, *_]:
                return [_create_ml(image, path) for image in document]
    except json.JSONDecodeError as error:
        raise DamagedLabelsError(f"it is not valid JSON near line {error.lineno}") from None
    except KeyError as error:
        raise DamagedLabelsError(f"an entry lacks {error}") from None
    except (TypeError, AttributeError, ValueError, RecursionError):
        raise DamagedLabelsError("its entries are not what the format has") from None
    return []


def _labelme(document: Mapping[str, Any], path: Path) -> Annotation:
    size = size_of(document.get("imageWidth"), document.get("imageHeight"))
    marks = [Mark(Category.written(own)) for own, on in (document.get("flags") or {}).items() if on]
    for shape in document["shapes"]:
        is_outline = shape.get("shape_type") != "circle"
        points = [at for point in shape.get("points", ()) for at in point] if is_outline else []
        marks.append(Mark(Category.written(shape["label"]), around(points, size)))
    return Annotation(path, str(document["imagePath"]), tuple(marks))


def _create_ml(image: Mapping[str, Any], path: Path) -> Annotation:
    marks = []
    for thing in image["annotations"]:
        box = map(thing.get("coordinates", {}).get, ("x", "y", "width", "height"))
        marks.append(Mark(Category.written(thing["label"]), spanning(box, None, centred=True)))
    return Annotation(path, str(image["image"]), tuple(marks))
