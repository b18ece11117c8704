"""A CSV or TSV table, as people, spreadsheets and exporters save it. It is of one of three kinds:

file,label                             a class for each image
file,fire,smoke                        a column for each class
filename,class,xmin,ymin,xmax,ymax     a row for each box
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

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
from fedfire.data.formats.reader import DamagedLabelsError, LabelFile, Reader
from fedfire.data.media.images import has_video_suffix, is_image_name
from fedfire.data.text_files import SEPARATORS, flag, folded, number, plain_word, table_lines
from fedfire.data.vocabulary import label_named, label_written, split_named

SUFFIXES = (".csv", ".tsv")

_ROBOFLOW_FILE = "_classes.csv"  # In which every further column is a class.
_HEADINGS = {
    "file": r"(image|img|photo|picture|frame)?(file)?(name|path|id|url)?",
    "label": r"(label|class|category)(s|es|name|id)?|target|choices?",
    "fire": r"(is|has)?fire",
    "smoke": r"(is|has)?smoke",
    "source": r"source|site|building",
    "split": r"split|set|subset",
    "left": r"(b?box)?(xmin|minx|x1|xtl|left)",
    "top": r"(b?box)?(ymin|miny|y1|ytl|top)",
    "right": r"(b?box)?(xmax|maxx|x2|xbr|right)",
    "bottom": r"(b?box)?(ymax|maxy|y2|ybr|bottom)",
    "x": r"(b?box)?x",
    "y": r"(b?box)?y",
    "centre x": r"(b?box)?(xc|cx|xcent(er|re)|cent(er|re)x)",
    "centre y": r"(b?box)?(yc|cy|ycent(er|re)|cent(er|re)y)",
    "box width": r"b?box(w|width)|w",
    "box height": r"b?box(h|height)|h",
    "width": r"(image|img)?width",
    "height": r"(image|img)?height",
    "box": r"b?box(es)?",
}
_CORNERS = ("left", "top", "right", "bottom")
_RETINANET_HEADER = ("file", "xmin", "ymin", "xmax", "ymax", "label")
_NOTHING = {"", "-", "na", "n/a", "#n/a", "nan", "null"}


class _Row(NamedTuple):
    """The cells of one line, at least as many as the header has."""

    line: int
    cells: list[str]


class _Table:
    """A header, and the rows below it. A column is known by its index, and found by its role."""

    def __init__(self, file: LabelFile, header: Sequence[str]) -> None:
        self.file = file
        self.header = header
        self.rows: list[_Row] = []
        self._sources: dict[str, str] = {}
        self.words = [plain_word(heading) for heading in header]
        self.columns = {
            role: [i for i, word in enumerate(self.words) if word and re.fullmatch(pattern, word)]
            for role, pattern in _HEADINGS.items()
        }
        self.columns["file"].sort(key=self._rank_as_file)

    def _rank_as_file(self, column: int) -> tuple[bool, bool, bool]:
        """Beside a column of paths, "id" or "name" means something else."""
        word = self.words[column]
        return "path" not in word, word.endswith("id"), word == "name"

    def has(self, *roles: str) -> bool:
        return all(self.columns[role] for role in roles)

    def cell(self, row: _Row, role: str) -> str:
        return row.cells[self.columns[role][0]] if self.has(role) else ""

    def values(self, column: int) -> set[str]:
        return {row.cells[column] for row in self.rows if not _is_blank(row.cells[column])}

    @property
    def has_boxes(self) -> bool:
        has_sides = self.has("box width") or self.has("width")
        has_position = self.has("x", "y") or self.has("centre x") or self.has("left", "top")
        return self.has(*_CORNERS) or self.has("box") or (has_position and has_sides)

    @property
    def is_roboflows(self) -> bool:
        return self.file.path.name.lower() == _ROBOFLOW_FILE

    def annotation(self, row: _Row, *marks: Mark, problem: str = "") -> Annotation:
        return Annotation(
            self.file.path,
            self.cell(row, "file"),
            marks,
            problem,
            is_tag=not self.has_boxes,
            line=row.line,
            source=self._source(row),
            split=split_named(self.cell(row, "split")),
        )

    def _source(self, row: _Row) -> str:
        """As it was first spelt, so that ``Hall`` and ``hall`` are not two."""
        source = self.cell(row, "source")
        return self._sources.setdefault(folded(source).rstrip("."), source)

    def without_label(self, row: _Row) -> Annotation:
        problem = f"line {row.line} of {self.file.path.name} gives it no label"
        return self.annotation(row, problem=problem)


def recognises(file: LabelFile) -> bool:
    if "submission" in file.path.stem.lower():  # Kaggle's sample has a made-up label in each row.
        return False
    # A spreadsheet saves "Unicode text" with tabs.
    if file.path.suffix.lower() == ".txt" and (file.has_image or "\t" not in file.text):
        return False
    if "\0" in file.text and file.path.suffix.lower() in SUFFIXES:
        raise DamagedLabelsError("it is not plain text; save it as CSV in UTF-8")
    return bool(_tables(file))


def read(file: LabelFile) -> Iterator[Annotation]:
    for table in _tables(file):
        column = _label_column(table)
        if column is None:
            yield from _read_class_columns(table)
        elif table.has_boxes:
            yield from _read_boxes(table, column)
        else:
            yield from _read_labels(table, column)


READER = Reader(
    "a CSV table",
    {*SUFFIXES, ".txt"},
    "a header with a column of files and one of labels",
    recognises,
    read,
)


# Finding the header


def _tables(file: LabelFile) -> list[_Table]:
    separators = "\t" if file.path.suffix.lower() == ".txt" else SEPARATORS
    return next(filter(None, (_parsed(file, separator) for separator in separators)), [])


def _parsed(file: LabelFile, separator: str) -> list[_Table]:
    """Files that were joined have several headers. What stands above the first is a title."""
    tables: list[_Table] = []
    has_other_header = False
    for line, cells in table_lines(file.text, separator, file.path):
        if _is_header(cells, file):
            tables.append(_Table(file, cells))
            continue
        if not tables:
            header = _implied_header(cells)
            if not header:
                has_other_header |= sum(map(bool, cells)) > 1
                continue
            # Under a heading such as "smoke" or "safe", 1 is not fire. A class's name still is.
            if has_other_header and not label_named(cells[len(header) - 1]):
                return []
            tables.append(_Table(file, header))
        table = tables[-1]
        row = _Row(line, cells + [""] * (len(table.header) - len(cells)))
        if table.cell(row, "file"):
            table.rows.append(row)
    return tables


def _is_header(cells: Sequence[str], file: LabelFile) -> bool:
    if len(cells) < 2 or any(map(is_image_name, cells)):
        return False
    if not any(word and re.fullmatch(_HEADINGS["file"], word) for word in map(plain_word, cells)):
        return False
    table = _Table(file, cells)
    labels = {file.chosen.label(Category(cell)) or label_named(cell) for cell in cells}
    return (
        bool(_label_candidates(table))
        or table.has("fire")
        or table.is_roboflows
        or "fire" in labels
    )


def _implied_header(cells: Sequence[str]) -> Sequence[str]:
    if not cells or not (is_image_name(cells[0]) or has_video_suffix(Path(cells[0]))):
        return ()
    if len(cells) == 6 and all(not cell or number(cell) is not None for cell in cells[1:5]):
        return _RETINANET_HEADER
    if len(cells) == 2 or (any(cells[1:2]) and not any(cells[2:])):
        return ("file", "label")
    return ()


def _label_candidates(table: _Table) -> list[int]:
    """Beside boxes and a column of files, "name" is the object's."""
    names = [column for column in table.columns["file"][1:] if table.words[column] == "name"]
    return table.columns["label"] + (names if table.has_boxes else [])


def _label_column(table: _Table) -> int | None:
    """None if each class has a column of its own."""

    def holds_names(column: int) -> bool:
        return any(number(value) is None for value in table.values(column))

    columns = _label_candidates(table)
    # Names say more than class numbers do.
    columns = [column for column in columns if holds_names(column)] or columns
    # A column "fire" holds yes and no, as a rule. It may also hold the classes' names.
    for column in table.columns["fire"]:
        if columns or any(map(label_named, table.values(column))):
            columns.append(column)
    if len(columns) > 1:
        _check_agreement(table, columns)
    return columns[0] if columns else None


def _check_agreement(table: _Table, columns: Sequence[int]) -> None:
    for row in table.rows:
        cells = [row.cells[column] for column in columns]
        labels = {label_written(cell) or folded(cell) for cell in cells}
        if len(labels) > 1 and labels != {"smoke", "no_fire"}:
            names = " and ".join(repr(table.header[column]) for column in columns)
            raise FedfireError(
                f"{table.file.path} has the label columns {names}, which differ in line "
                f"{row.line}; keep only one."
            )


# A class for each image


def _read_labels(table: _Table, column: int) -> Iterator[Annotation]:
    for row in table.rows:
        marks = [Mark(Category.written(name)) for name in _names_in(row.cells[column], table)]
        smoke = table.cell(row, "smoke")
        if not marks:
            yield table.without_label(row)
        elif _is_ticked(smoke) or label_named(smoke) == "smoke":
            yield table.annotation(row, *marks, Mark(Category("smoke")))
        else:
            yield table.annotation(row, *marks)


def _names_in(cell: str, table: _Table) -> list[str]:
    """One name, or several as in ``smoke, fire`` and ``['smoke', 'fire']``."""
    if _is_blank(cell):
        return []
    if label_named(cell) or table.file.chosen.label(Category(cell)):
        return [cell]
    names = (name.strip(" '\"") for name in re.split(r"[;|]|,(?!\d)", cell.strip("[]")))
    return [name for name in names if name]


# A column for each class


def _read_class_columns(table: _Table) -> Iterator[Annotation]:
    classes = _class_columns(table)
    if not classes:
        return
    # A table that never says no is ticked for yes and left empty for no. With only one class,
    # though, an empty cell may be work not yet done.
    answers = {_is_ticked(value) for column in classes for value in table.values(column)}
    is_tick_list = len(classes) > 1 and False not in answers
    for row in table.rows:
        ticked = [category for column, category in classes.items() if _is_ticked(row.cells[column])]
        is_unanswered = any(
            _is_unanswered(row.cells[column], category, is_tick_list=is_tick_list)
            for column, category in classes.items()
        )
        if is_unanswered and not any(label_named(category.name) == "fire" for category in ticked):
            yield table.without_label(row)
        else:
            yield table.annotation(row, *map(Mark, ticked))


def _class_columns(table: _Table) -> Mapping[int, Category]:
    """A column such as "indoor" is no class. One that speaks of fire is, known or not."""
    classes = {}
    for column, heading in enumerate(table.header):
        if column in table.columns["fire"]:
            classes[column] = Category("fire")
        elif column in table.columns["smoke"]:
            classes[column] = Category("smoke")
        elif heading and column not in table.columns["file"]:
            category = Category.written(heading)
            is_class = (
                table.is_roboflows
                or table.file.chosen.label(category)
                or label_named(heading)
                or re.search("fire|flame|smoke", table.words[column])
            )
            if is_class and None not in map(_is_ticked, table.values(column)):
                classes[column] = category
    return classes


def _is_unanswered(cell: str, category: Category, *, is_tick_list: bool) -> bool:
    if cell:
        return _is_ticked(cell) is None
    # An empty cell for smoke leaves "no fire" as true as it is without that column.
    return not is_tick_list and category.name != "smoke"


def _is_ticked(cell: str) -> bool | None:
    return True if folded(cell) in {"x", "\N{CHECK MARK}"} else flag(cell)


def _is_blank(cell: str) -> bool:
    return folded(cell) in _NOTHING


# A row for each box


def _read_boxes(table: _Table, column: int) -> Iterator[Annotation]:
    """A row with neither a class nor a box lists an image that shows nothing."""
    by_image: dict[tuple[str, str], list[Annotation]] = {}
    for row in table.rows:
        name = row.cells[column]
        region = _region(table, row)
        if not _is_blank(name):
            box = table.annotation(row, Mark(Category.written(name), region))
        elif region and region.corners[0] < region.corners[2]:
            box = table.without_label(row)
        else:
            box = table.annotation(row)
        by_image.setdefault((box.image, table.cell(row, "split")), []).append(box)

    omits_empty = all(box.marks or box.problem for boxes in by_image.values() for box in boxes)
    for boxes in by_image.values():
        yield replace(
            boxes[0],
            marks=tuple(mark for box in boxes for mark in box.marks),
            problem=next((box.problem for box in boxes if box.problem), ""),
            omits_empty=omits_empty,
        )


def _region(table: _Table, row: _Row) -> Region | None:
    def cells(*roles: str) -> list[str]:
        return [table.cell(row, role) for role in roles]

    size = size_of(*cells("width", "height"))
    if table.has(*_CORNERS):
        return around(cells(*_CORNERS), size)

    sides = cells("box width", "box height")
    if not table.has("box width"):  # The image's width has a longer heading then, or none.
        bare = [table.words.index(word) for word in ("width", "height") if word in table.words]
        sides = [row.cells[column] for column in bare]
        size = None
    if table.has("centre x"):
        return spanning(cells("centre x", "centre y") + sides, size, centred=True)
    if table.has("left"):
        return spanning(cells("left", "top") + sides, size)
    region = spanning(cells("x", "y") + sides, size)
    # In shares, x and y are the centre as often as the corner.
    return None if region and region.size == SHARES else region
