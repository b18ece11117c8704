"""Derives an image's label from its YOLO boxes."""

from collections.abc import Collection, Mapping
from pathlib import Path

import yaml

from fedfire.data.vocabulary import Label, essence, label_named
from fedfire.errors import FedfireError

_NAME_LISTS = {"classes.txt", "obj.names", "classes.names", "_darknet.labels"}


class UnusableBoxesError(Exception):
    """The boxes give no label. The message says why."""


def box_classes(text: str) -> set[int]:
    lines = [line.split() for line in text.splitlines() if line.strip()]
    if not all(len(fields) >= 5 and fields[0].isdecimal() for fields in lines):
        raise UnusableBoxesError("its label file is not in YOLO format")
    return {int(fields[0]) for fields in lines}


class YoloLabels:
    """The box files and class names among the files of one folder."""

    def __init__(self, files: Collection[Path], fire_class: int | None) -> None:
        self._fire_class = fire_class
        self._box_files = {str(f).casefold(): f for f in files if f.suffix.lower() == ".txt"}
        self._names = {f.parent: names for f in files if (names := _class_names(f))}

    def box_file(self, image: Path) -> Path | None:
        """The text file beside the image, or at the same place under ``labels``."""
        beside = str(image.with_suffix(".txt")).casefold()
        before, found, after = Path(beside).as_posix().rpartition("/images/")
        mirrored = str(Path(f"{before}/labels/{after}")) if found else beside
        return self._box_files.get(mirrored) or self._box_files.get(beside)

    def label(self, box_file: Path) -> Label:
        classes = box_classes(box_file.read_text("utf-8-sig", errors="replace"))
        names = next((self._names[up] for up in box_file.parents if up in self._names), {})
        if self._fire_classes(names, classes, box_file) & classes:
            return "fire"
        if any("smoke" in essence(names.get(number, "")) for number in classes):
            return "smoke"
        return "no_fire"

    def _fire_classes(self, names: Mapping[int, str], used: set[int], box_file: Path) -> set[int]:
        if self._fire_class is not None:
            return {self._fire_class}
        if named := {number for number, name in names.items() if label_named(name) == "fire"}:
            return named
        if used <= {0} and not any(map(essence, names.values())):
            return {0}
        raise FedfireError(
            f"Nothing says which YOLO class in {box_file} is fire; "
            "name it in data.yaml or pass --fire-class."
        )


def _class_names(path: Path) -> dict[int, str]:
    if path.name.lower() in _NAME_LISTS:
        lines = path.read_text("utf-8-sig", errors="replace").splitlines()
        return dict(enumerate(filter(str.strip, lines)))
    if path.suffix.lower() not in {".yaml", ".yml"}:
        return {}
    try:
        # BaseLoader builds only strings, lists and mappings, so a class named "no" stays text.
        document = yaml.load(path.read_bytes(), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" near line {mark.line + 1}" if mark else ""
        raise FedfireError(f"{path} is not valid YAML{where}; mend it or move it away.") from None
    names = document.get("names") if isinstance(document, dict) else None
    if isinstance(names, dict):
        return {int(number): str(name) for number, name in names.items() if number.isdecimal()}
    return dict(enumerate(map(str, names))) if isinstance(names, list) else {}
