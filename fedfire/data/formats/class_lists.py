"""Finds the names of numbered classes, in ``data.yaml``, ``classes.txt`` and the like."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

import yaml

from fedfire.core.errors import FedfireError
from fedfire.data.formats.annotation import Annotation, Category, Mark
from fedfire.data.text_files import read_text, whole_number
from fedfire.data.vocabulary import class_key, denies_fire, is_layout_name, label_named, split_named

MAX_BYTES = 2**20

_FILE_NAME = re.compile(
    r".+\.(names|labels|ya?ml)|(_|predefined_)?(class(es)?|labels?|names)(_?(names|list))?\.txt"
)
_NUMBERED_LINE = re.compile(r"(\d+)\s*[\s:,;=]\s*(\S.*)")
_NAMES_KEY = re.compile(r"""(^ *|[{,]\s*)["']?names["']?\s*:""", re.MULTILINE | re.IGNORECASE)


def is_class_list(path: Path) -> bool:
    return bool(_FILE_NAME.fullmatch(path.name.lower()))


class ClassLists:
    """The lists of class names in a folder. Each is read only when a label needs it."""

    def __init__(self, root: Path, files: Iterable[Path], images: Iterable[Path]) -> None:
        parents = {image.parent for image in images}
        with_images = {folder for parent in parents for folder in (parent, *parent.parents)}
        self._lists: dict[Path, list[Path]] = defaultdict(list)
        self._lists_aside: dict[Path, list[Path]] = defaultdict(list)
        for file in (*files, *_files_above(root)):
            if not (is_class_list(file) and file.is_file()):
                continue
            self._lists[file.parent].append(file)
            if file.parent not in with_images:  # As cfg/obj.names, which is no other data set's.
                owners = (folder for folder in file.parents if folder in with_images)
                self._lists_aside[next(owners, file.parent)].append(file)
        self._names = cache(self._nearest_names)

    def named(self, annotation: Annotation, image: Path, *, has_boxes: bool) -> Annotation:
        """With the names of its class numbers. ``has_boxes`` is about the whole folder."""
        if annotation.has_class_list or all(mark.category.name for mark in annotation.marks):
            return annotation
        names = self._names(annotation.file.parent, image.parent)
        # A list that is about boxes says nothing of a table's 1 and 0.
        is_of_boxes = (has_boxes or len(names) == 1) and not any(map(denies_fire, names.values()))
        if not names or (annotation.is_tag and is_of_boxes):
            return annotation

        def with_name(mark: Mark) -> Mark:
            number = mark.category.number
            if number is None or number not in names or whole_number(names[number]) is not None:
                return mark
            return mark._replace(category=Category(names[number], number))

        marks = tuple(map(with_name, annotation.marks))
        return replace(annotation, marks=marks, has_class_list=True)

    def _nearest_names(self, *starts: Path) -> Mapping[int, str]:
        """From the nearest list in these folders or above them."""
        folders = dict.fromkeys(folder for start in starts for folder in (start, *start.parents))
        nearest_first = sorted(folders, key=lambda folder: -len(folder.parts))
        for lists in (self._lists, self._lists_aside):
            for folder in nearest_first:
                names = _agreed_names(lists.get(folder, []))
                if names:
                    return names
        return {}


def _files_above(root: Path) -> Iterator[Path]:
    """A data set's ``data.yaml`` lies above its ``train``, which may be all that was named."""
    while split_named(root.name) or is_layout_name(root.name):
        root = root.parent
        yield from sorted(root.glob("*.*"))


def _agreed_names(files: Iterable[Path]) -> Mapping[int, str]:
    """A list without fire, such as the coco.names that comes with Darknet, gives way."""
    lists = {file: _read(file) for file in files}
    with_fire = [file for file in lists if "fire" in map(label_named, lists[file].values())]

    first: dict[int, Path] = {}
    for file in with_fire or lists:
        for number, name in lists[file].items():
            other = first.setdefault(number, file)
            if _meaning(lists[other][number]) != _meaning(name):
                raise FedfireError(
                    f"{other} and {file.name} disagree on class {number}; move the wrong one away."
                )
    return {number: lists[file][number] for number, file in first.items()}


def _meaning(name: str) -> str:
    return label_named(name) or class_key(name)


def _read(path: Path) -> dict[int, str]:
    if path.stat().st_size > MAX_BYTES or not os.access(path, os.R_OK):
        return {}
    text = read_text(path)
    if path.suffix.lower() in {".yaml", ".yml"}:
        return _read_yaml(text, path)

    lines = [line for line in map(str.strip, text.splitlines()) if line and line[0] != "#"]
    if any(re.search(r"\.(jpe?g|png)\b", line, re.IGNORECASE) for line in lines):
        return {}  # This labels.txt lists images.
    numbered = [match for match in map(_NUMBERED_LINE.fullmatch, lines) if match]
    if len(numbered) == len(lines):
        return {int(match[1]): match[2] for match in numbered}
    if len(lines) == 1:
        lines = re.split(r"\s*[,;]\s*", lines[0])
    return dict(enumerate(lines))


def _read_yaml(text: str, path: Path) -> dict[int, str]:
    if not _NAMES_KEY.search(text):
        return {}
    try:
        # BaseLoader builds only strings, lists and mappings, so a class named "no" stays text.
        documents = list(yaml.load_all(text.expandtabs(2), yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError) as error:
        if not re.search(r"^names\s*:", text, re.MULTILINE):
            return {}
        mark = getattr(error, "problem_mark", None)
        where = f" near line {mark.line + 1}" if mark else ""
        raise FedfireError(f"{path} is not valid YAML{where}; mend it or move it away.") from None

    settings = next((document for document in documents if isinstance(document, dict)), {})
    written = next((value for key, value in settings.items() if key.lower() == "names"), None)
    if not written:
        return {}
    if isinstance(written, str):
        written = re.split(r"\s*,\s*", written)
    if isinstance(written, list):
        written = dict(enumerate(written))

    names = {}
    for key, name in written.items():
        number = whole_number(key)
        if number is not None and isinstance(name, str):
            names[number] = name
    return names
