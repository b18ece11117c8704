"""Reads the results of Label Studio: its JSON export, and the cells of its CSV."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fedfire.data.formats.annotation import Annotation, Category, Mark, around, spanning
from fedfire.data.media.images import is_image_name

_PERCENT = (100, 100)


def read_tasks(tasks: Sequence[Mapping[str, Any]], path: Path) -> list[Annotation]:
    """A task that nobody has finished has no label."""
    annotations = []
    for task in tasks:
        addresses = (own for own in task["data"].values() if isinstance(own, str))
        image = next(filter(is_image_name, addresses), None) or task["data"].get("image")
        for done in task["annotations"]:
            if image and not done.get("was_cancelled"):
                marks = tuple(_marks([own.get("value", {}) for own in done["result"]]))
                is_tag = bool(marks) and all("choices" in own["value"] for own in done["result"])
                annotations.append(Annotation(path, str(image), marks, is_tag=is_tag))
    return annotations


def read_short_tasks(tasks: Sequence[Mapping[str, Any]], path: Path) -> list[Annotation]:
    """JSON-MIN, which has the columns of the CSV."""
    annotations = []
    for task in (own for own in tasks if own["annotation_id"]):
        results = [own for own in task.values() if isinstance(own, list | dict)]
        values = [one for own in results for one in (own if isinstance(own, list) else [own])]
        values += [task["choice"]] if isinstance(task.get("choice"), str) else []
        marks = tuple(_marks(values))
        is_tag = bool(marks) and not any(mark.region for mark in marks)
        annotations.append(Annotation(path, str(task["image"]), marks, is_tag=is_tag))
    return annotations


def marks_in_cell(cell: str) -> tuple[Mark, ...] | None:
    """None unless the cell holds JSON with regions or choices."""
    if not cell.startswith(("[", "{")):
        return None
    try:
        value = json.loads(cell)
        return tuple(_marks(value if isinstance(value, list) else [value]))
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None


def _marks(values: Sequence[Any]) -> Iterator[Mark]:
    for value in values:
        if not isinstance(value, dict):
            yield Mark(Category.written(value))
            continue
        region = spanning(map(value.get, ("x", "y", "width", "height")), _PERCENT) or around(
            (at for point in value.get("points", ()) for at in point), _PERCENT
        )
        names = [
            name
            for key, own in value.items()
            if key.endswith(("labels", "choices"))
            for name in ([own] if isinstance(own, str) else own)
        ]
        # A region without a class is an object of unknown kind, not the absence of one.
        for name in names or (["unlabelled"] if region else []):
            yield Mark(Category.written(name), region)
