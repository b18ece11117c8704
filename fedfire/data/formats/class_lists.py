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
from fedfire.data.formats.annotation import Annotation, Category
from fedfire.data.formats.class_names import ChosenClasses, meaning
from fedfire.data.text_files import read_text, whole_number
from fedfire.data.vocabulary import is_layout_name, split_named

_MAX_BYTES = 2**20
_LIST = re.compile(
    r".+\.(names|labels|ya?ml)|(_|predefined_)?(class(es)?|labels?|names)(_?(names|list))?\.txt"
)
_NUMBERED = re.compile(r"(\d+)\s*[\s:,;=]\s*(\S.*)")


def is_name_list(path: Path) -> bool:
    return bool(_LIST.fullmatch(path.name.lower()))


class NameLists:
    """A list is read only when a label needs it, so that an unrelated file does no harm."""

    def __init__(self, root: Path, files: Iterable[Path], images: Iterable[Path]) -> None:
        image_folders = {up for own in {i.parent for i in images} for up in (own, *own.parents)}
        self._lists: dict[Path, list[Path]] = defaultdict(list)
        self._lists_aside: dict[Path, list[Path]] = defaultdict(list)
        for file in filter(os.path.isfile, filter(is_name_list, (*files, *_files_above(root)))):
            self._lists[file.parent].append(file)
            if file.parent not in image_folders:  # As cfg/obj.names. It is no other set's.
                home = next((up for up in file.parents if up in image_folders), file.parent)
                self._lists_aside[home].append(file)
        self._names = cache(self._nearest)

    def named(self, annotation: Annotation, image: Path, chosen: ChosenClasses) -> Annotation:
        """With the names of its class numbers."""
        if annotation.categories or all(mark.category.name for mark in annotation.marks):
            return annotation
        names = self._names(annotation.file.parent, image.parent)
        meanings = {number: meaning(name) for number, name in names.items()}
        # A table's 1 and 0 are yes and no, whatever the boxes beside it are called.
        if annotation.is_tag and "no_fire" not in meanings.values():
            return annotation
        # Who passes the list's smoke as fire says that the list has the wrong class for fire.
        fires = (number for number, label in chosen.numbers.items() if label == "fire")
        is_wrong = any(meanings.get(number) in {"smoke", "no_fire"} for number in fires)
        categories: dict[int | None, Category] = {
            number: Category(name if whole_number(name) is None else "", number)
            for number, name in names.items()
            if not (is_wrong and meanings[number] == "fire")
        }
        marks = tuple(
            mark._replace(category=categories.get(mark.category.number, mark.category))
            for mark in annotation.marks
        )
        return replace(annotation, marks=marks, categories=frozenset(categories.values()))

    def _nearest(self, *folders: Path) -> Mapping[int, str]:
        """From the nearest list in these folders or above them."""
        nearest_first = sorted(
            dict.fromkeys(up for folder in folders for up in (folder, *folder.parents)),
            key=lambda up: -len(up.parts),
        )
        for lists in (self._lists, self._lists_aside):
            for folder in nearest_first:
                if names := _agreed(lists.get(folder, [])):
                    return names
        return {}


def _files_above(root: Path) -> Iterator[Path]:
    """A set's ``data.yaml`` lies above its ``train`` folder, which may be all that was named."""
    while split_named(root.name) or is_layout_name(root.name):
        yield from sorted((root := root.parent).glob("*.*"))


def _agreed(files: Iterable[Path]) -> Mapping[int, str]:
    """A list without fire, such as the coco.names that comes with Darknet, gives way."""
    lists = {file: own for file in files if (own := _read(file))}
    lists = {f: own for f, own in lists.items() if "fire" in map(meaning, own.values())} or lists
    names: dict[int, str] = {}
    for file, own in lists.items():
        for number, name in own.items():
            if meaning(names.setdefault(number, name)) != meaning(name):
                raise FedfireError(
                    f"{next(iter(lists))} and {file.name} disagree on class {number}; "
                    "move the wrong one away."
                )
    return names


def _read(path: Path) -> dict[int, str]:
    if path.stat().st_size > _MAX_BYTES or not os.access(path, os.R_OK):
        return {}
    text = read_text(path)
    if path.suffix.lower() in {".yaml", ".yml"}:
        return _from_yaml(text, path)
    lines = [own for line in text.splitlines() if (own := line.strip()) and own[0] != "#"]
    if any(re.search(r"\.(jpe?g|png)\b", line, re.IGNORECASE) for line in lines):
        return {}  # This labels.txt lists images.
    numbered = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    if len(numbered) == len(lines):
        return {int(match[1]): match[2] for match in numbered}
    return dict(enumerate(re.split(r"\s*[,;]\s*", lines[0]) if len(lines) == 1 else lines))


def _from_yaml(text: str, path: Path) -> dict[int, str]:
    if not re.search(r"""(^ *|[{,]\s*)["']?names["']?\s*:""", text, re.MULTILINE | re.IGNORECASE):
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
    settings = next((own for own in documents if isinstance(own, dict)), {})
    names = next((value for key, value in settings.items() if key.lower() == "names"), None)
    if isinstance(names, str):
        names = re.split(r"\s*,\s*", names) if names else []
    if isinstance(names, list):
        names = dict(enumerate(names))
    return {
        number: name
        for key, name in (names.items() if isinstance(names, dict) else ())
        if (number := whole_number(key)) is not None and isinstance(name, str)
    }
