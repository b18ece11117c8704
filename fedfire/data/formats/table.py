"""Reads a table with a row for each image or each box, as people and spreadsheets save it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from fedfire.core.errors import FedfireError
from fedfire.data.formats.annotation import (
    SHARES,
    Annotation,
    Category,
    Mark,
    Region,
    around,
    size_of,
    spanning,
)
from fedfire.data.formats.class_names import ChosenClasses, meaning
from fedfire.data.formats.label_studio import marks_in_cell
from fedfire.data.media.images import has_video_suffix, is_image_name
from fedfire.data.text_files import SEPARATORS, flag, folded, number, plain_word, table_lines
from fedfire.data.vocabulary import label_written, split_named

_ONE_HOT = "_classes.csv"  # Roboflow's, in which every further column is a class.
_BOX = r"(b?box)?"
_HEADINGS = {
    role: re.compile(pattern)
    for role, pattern in {
        "file": r"(image|img|photo|picture|frame)?(file)?(name|path|id|url)?",
        "label": r"(label|class|category)(s|es|name|id)?|target|choices?",
        "fire": r"(is|has)?fire",
        "smoke": r"(is|has)?smoke",
        "source": r"source|site|building",
        "split": r"split|set|subset",
        "left": rf"{_BOX}(xmin|minx|x1|xtl|left)",
        "top": rf"{_BOX}(ymin|miny|y1|ytl|top)",
        "right": rf"{_BOX}(xmax|maxx|x2|xbr|right)",
        "bottom": rf"{_BOX}(ymax|maxy|y2|ybr|bottom)",
        "x": rf"{_BOX}x",
        "y": rf"{_BOX}y",
        "centre x": rf"{_BOX}(xc|cx|xcent(er|re)|cent(er|re)x)",
        "centre y": rf"{_BOX}(yc|cy|ycent(er|re)|cent(er|re)y)",
        "box width": r"b?box(w|width)|w",
        "box height": r"b?box(h|height)|h",
        "width": r"(image|img)?width",
        "height": r"(image|img)?height",
        "box": r"b?box(es)?",
        "annotation": r"annotationid",
    }.items()
}
_CORNERS = ("left", "top", "right", "bottom")
_STUDIO_COLUMNS = re.compile(r"annotat(ionid|or)|(cre|upd)atedat|leadtime|id|agreement")
_NOTHING = {"", "-", "na", "n/a", "#n/a", "nan", "null"}
# By the number of cells. The longer one is RetinaNet's.
_HEADERLESS = {2: ["file", "label"], 6: ["file", "xmin", "ymin", "xmax", "ymax", "label"]}


@dataclass
class _Table:
    """The rows below one header."""

    path: Path
    header: Sequence[str]
    rows: list[tuple[int, list[str]]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.words = words = list(map(plain_word, self.header))
        self.places = {
            role: [at for at, word in enumerate(words) if word and heading.fullmatch(word)]
            for role, heading in _HEADINGS.items()
        }
        # Beside a column of paths, "id" or "name" means something else.
        self.places["file"].sort(
            key=lambda at: ("path" not in words[at], words[at].endswith("id"), words[at] == "name")
        )

    def has(self, *roles: str) -> bool:
        return all(self.places[role] for role in roles)

    def cell(self, cells: Sequence[str], role: str) -> str:
        return cells[self.places[role][0]] if self.places[role] else ""

    def column(self, at: int) -> set[str]:
        return {cells[at] for _, cells in self.rows if folded(cells[at]) not in _NOTHING}

    @property
    def has_boxes(self) -> bool:
        has_sides = self.has("box width") or self.has("width")
        has_place = self.has("x", "y") or self.has("centre x") or self.has("left", "top")
        return self.has(*_CORNERS) or self.has("box") or (has_place and has_sides)


def read_label_table(text: str, path: Path, chosen: ChosenClasses) -> list[Annotation] | None:
    """The table's rows, or None if it has no columns of files and labels."""
    for separator in SEPARATORS:
        if tables := _tables(text, separator, path, chosen):
            return [row for table in tables for row in _annotations(table, chosen)]
    return None


def _tables(text: str, separator: str, path: Path, chosen: ChosenClasses) -> list[_Table]:
    tables: list[_Table] = []
    for line, cells in table_lines(text, separator, path):
        if header := _header(cells, path, chosen):
            tables.append(header)
            continue
        if not tables and (names := _implied_header(cells)):
            tables.append(_Table(path, names))
        if tables:
            cells += [""] * (len(tables[-1].header) - len(cells))
            if tables[-1].cell(cells, "file"):
                tables[-1].rows.append((line, cells))
    return tables


def _header(cells: Sequence[str], path: Path, chosen: ChosenClasses) -> _Table | None:
    if len(cells) < 2 or any(map(is_image_name, cells)):
        return None
    if not any(word and _HEADINGS["file"].fullmatch(word) for word in map(plain_word, cells)):
        return None
    table = _Table(path, cells)
    has_labels = (
        any(map(table.has, ("label", "fire", "annotation")))
        or path.name.lower() == _ONE_HOT
        or (table.has_boxes and "name" in table.words and len(table.places["file"]) > 1)
        or any((chosen.label(Category(own)) or meaning(own)) == "fire" for own in cells)
    )
    return table if has_labels else None


def _implied_header(cells: Sequence[str]) -> list[str] | None:
    if not cells or not (is_image_name(cells[0]) or has_video_suffix(Path(cells[0]))):
        return None
    if len(cells) == 6 and all(not own or number(own) is not None for own in cells[1:5]):
        return _HEADERLESS[6]
    return _HEADERLESS[2] if len(cells) == 2 or (any(cells[1:2]) and not any(cells[2:])) else None


def _annotations(table: _Table, chosen: ChosenClasses) -> Iterator[Annotation]:
    label = _label_column(table)
    classes = _class_columns(table, chosen) if label is None else {}
    if label is None and not classes:
        return
    cells_in_json = map(marks_in_cell, table.column(label) if label is not None else ())
    has_regions = any(mark.region for marks in cells_in_json for mark in marks or ())
    is_per_box = table.has_boxes and not has_regions and label is not None
    for line, cells in table.rows:
        row = Annotation(
            table.path,
            table.cell(cells, "file"),
            omits_empty=is_per_box,
            line=line,
            source=table.cell(cells, "source"),
            split=split_named(table.cell(cells, "split")),
        )
        if label is None:
            yield _one_hot(row, cells, classes)
        elif has_regions:
            if cells[label] or not table.has("annotation") or table.cell(cells, "annotation"):
                marks = marks_in_cell(cells[label] or "[]")
                yield _unknown(row, cells[label]) if marks is None else replace(row, marks=marks)
        elif is_per_box:
            yield _box(row, table, cells, cells[label])
        else:
            names = filter(str.strip, re.split(r"[;|]|,(?!\d)", cells[label].strip("[]")))
            marks = marks_in_cell(cells[label]) or tuple(Mark(Category.written(n)) for n in names)
            is_smoky = flag(smoke := table.cell(cells, "smoke")) or label_written(smoke) == "smoke"
            more = (Mark(Category("smoke")),) if is_smoky else ()
            yield replace(row, marks=marks + more, is_tag=True) if marks else _unknown(row, "")


def _label_column(table: _Table) -> int | None:
    places = list(table.places["label"])
    if table.has_boxes:
        places += [at for at in table.places["file"][1:] if table.words[at] == "name"]
    if table.has("annotation") and not places:  # Label Studio names it as the project does.
        places = [
            at
            for at, word in enumerate(table.words)
            if not _STUDIO_COLUMNS.fullmatch(word)
            and at not in table.places["file"]
            and any(marks_in_cell(own) or label_written(own) for own in table.column(at))
        ]
    # A column "fire" holds flags, as a rule. It may also hold the classes' names.
    places += [
        at
        for at in table.places["fire"]
        if places or any(flag(own) is None and label_written(own) for own in table.column(at))
    ]
    named = [at for at in places if any(number(own) is None for own in table.column(at))]
    # Names say more than a class's number does, but not more than a flag for fire.
    places = [at for at in places if at in named or not named or at in table.places["fire"]]
    places.sort(key=lambda at: at not in named)
    for line, cells in table.rows if len(places) > 1 else ():
        labels = {label_written(cells[at]) or folded(cells[at]) for at in places}
        if len(labels) > 1 and labels != {"smoke", "no_fire"}:
            names = " and ".join(repr(table.header[at]) for at in places)
            raise FedfireError(
                f"{table.path} has the label columns {names}, which differ in line {line}; "
                "keep only one."
            )
    return places[0] if places else None


def _class_columns(table: _Table, chosen: ChosenClasses) -> dict[int, tuple[Category, bool]]:
    """Each class of a one-hot table, and whether an empty cell means no."""
    classes = {}
    for at, name in enumerate(table.header):
        role = next((own for own in ("fire", "smoke") if at in table.places[own]), None)
        category, values = Category.written(role or name), table.column(at)
        is_class = (
            table.path.name.lower() == _ONE_HOT
            or chosen.label(category)
            or meaning(category.name) != "thing"
        )
        has_flags = all(_ticked(own) is not None for own in values)
        if name and at not in table.places["file"] and (role or (is_class and has_flags)):
            classes[at] = category, False not in map(_ticked, values)
    if len(classes) == 1:  # Beside no other class, an empty cell may be work not yet done.
        return {at: (category, False) for at, (category, _) in classes.items()}
    return classes


def _one_hot(
    row: Annotation, cells: Sequence[str], classes: dict[int, tuple[Category, bool]]
) -> Annotation:
    ticks = {
        category: _ticked(cells[at] or ("no" if is_sparse else ""))
        for at, (category, is_sparse) in classes.items()
    }
    marks = tuple(Mark(category) for category, is_ticked in ticks.items() if is_ticked)
    shown = {meaning(mark.category.name) for mark in marks}
    unread = [at for at, (own, _) in classes.items() if ticks[own] is None]
    if "fire" not in shown:
        # An empty cell for smoke leaves "no fire" as true as it is without that column.
        if unread := [at for at in unread if cells[at] or classes[at][0].name != "smoke"]:
            return _unknown(row, cells[unread[0]])
        if not marks and any(_denies_fire(category) for category in ticks):
            return replace(row, problem=f"line {row.line} of {row.file.name} marks no class")
    elif any(_denies_fire(mark.category) for mark in marks):
        return replace(row, problem=f"conflicting labels in line {row.line} of {row.file.name}")
    return replace(row, marks=marks, categories=frozenset(ticks))


def _denies_fire(category: Category) -> bool:
    """Other names of no fire, such as ``default``, are also used for harmless objects."""
    name = folded(category.name)
    return meaning(name) == "no_fire" and bool(re.search("fire|flame|normal|neutral", name))


def _ticked(cell: str) -> bool | None:
    return True if folded(cell) in {"x", "\N{CHECK MARK}"} else flag(cell)


def _box(row: Annotation, table: _Table, cells: Sequence[str], name: str) -> Annotation:
    """A row with neither a class nor a box lists an image that shows nothing."""
    region = _region(table, cells)
    if folded(name) not in _NOTHING:
        return replace(row, marks=(Mark(Category.written(name), region),))
    has_box = region and region.corners[0] < region.corners[2]
    return _unknown(row, name) if has_box else row


def _region(table: _Table, cells: Sequence[str]) -> Region | None:
    def values(*roles: str) -> list[str]:
        return [table.cell(cells, role) for role in roles]

    size = size_of(*values("width", "height"))
    if table.has(*_CORNERS):
        return around(values(*_CORNERS), size)
    sides = values("box width", "box height")
    if not table.has("box width"):  # The image's own width has a longer heading then, or none.
        bare = [table.words.index(own) for own in ("width", "height") if own in table.words]
        sides, size = [cells[at] for at in bare], None
    if table.has("centre x"):
        return spanning(values("centre x", "centre y") + sides, size, centred=True)
    if table.has("left"):
        return spanning(values("left", "top") + sides, size)
    region = spanning(values("x", "y") + sides, size)
    # In shares, x and y are the centre as often as the corner.
    return None if region and region.size == SHARES else region


def _unknown(row: Annotation, written: str) -> Annotation:
    problem = f"its label {written[:40]!r} (line {row.line}) is not fire, no fire or smoke"
    return replace(row, problem=problem)
