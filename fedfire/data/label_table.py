"""Reads a table of labels as people and spreadsheets save it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import charset_normalizer

from fedfire.data.images import is_image_name
from fedfire.data.vocabulary import Label, Split, label_named, split_named
from fedfire.errors import FedfireError

MAX_BYTES = 256 * 2**20

SEPARATORS = ",;\t|"
_HEADINGS = {
    "file": re.compile(r"(image|img|photo|picture|frame)?(file)?(name|path|id)?"),
    "label": re.compile(r"labels?|class(name)?|category|target|(is|has)?fire"),
    "smoke": re.compile(r"(is|has)?smoke"),
    "source": re.compile(r"source|site|building"),
    "split": re.compile(r"split|set|subset"),
}
_FLAGS: dict[Label, re.Pattern[str]] = {
    "fire": re.compile(r"1([.,]0+)?(e\+?0+)?|yes|y|true"),
    "no_fire": re.compile(r"0([.,]0+)?(e\+?0+)?|no|n|false"),
}


@dataclass(frozen=True)
class Row:
    line: int
    file: str
    written_label: str
    source: str
    split: Split | None

    @property
    def label(self) -> Label | None:
        written = unicodedata.normalize("NFKC", self.written_label).casefold()
        flagged = (label for label, flag in _FLAGS.items() if flag.fullmatch(written))
        return next(flagged, None) or label_named(written)


def read_label_table(path: Path) -> list[Row] | None:
    """The table's rows, or None if it has no columns of files and labels."""
    if path.stat().st_size > MAX_BYTES:
        raise FedfireError(f"{path} is over {MAX_BYTES // 2**20} MiB; split it or move it away.")
    text = table_text(path.read_bytes())
    tables = (_rows(text, separator, path) for separator in SEPARATORS)
    return next((rows for rows in tables if rows is not None), None)


def table_text(content: bytes) -> str:
    """The library alone takes UTF-8 with a few unusual signs for a code page. NULs mean UTF-16."""
    with suppress(UnicodeDecodeError):
        if b"\0" not in content:
            return content.decode("utf-8-sig")
    return str(charset_normalizer.from_bytes(content).best() or "")


def _rows(text: str, separator: str, path: Path) -> list[Row] | None:
    columns: dict[str, int] | None = None
    rows = []
    for line, cells in table_lines(text, separator, path):
        if header := _header(cells, path):
            columns = header
            continue
        if columns is None and len(cells) == 2 and is_image_name(cells[0]):
            columns = {"file": 0, "label": 1}  # A table without a header.
        cell = {role: cells[at] for role, at in (columns or {}).items() if at < len(cells)}
        if file := cell.get("file"):
            split = split_named(cell.get("split", ""))
            row = Row(line, file, cell.get("label", ""), cell.get("source", ""), split)
            smoky = replace(row, written_label=cell.get("smoke", "")).label in {"fire", "smoke"}
            is_smoke_alone = smoky and row.label == "no_fire"
            rows.append(replace(row, written_label="smoke") if is_smoke_alone else row)
    return None if columns is None else rows


def table_lines(text: str, separator: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise FedfireError(f"{path}, line {reader.line_num}: {error}; check its quotes.") from None


def _header(cells: Sequence[str], path: Path) -> dict[str, int] | None:
    words = [re.sub(r"[\W_]", "", cell.casefold()) for cell in cells]
    found = {
        role: [at for at, word in enumerate(words) if word and heading.fullmatch(word)]
        for role, heading in _HEADINGS.items()
    }
    if not (found["file"] and found["label"]) or any(map(is_image_name, cells)):
        return None
    if len(found["label"]) > 1:
        names = " and ".join(repr(cells[at]) for at in found["label"])
        raise FedfireError(f"{path} has the label columns {names}; keep only one.")
    # Beside a column of paths, "id" or "name" means something else.
    found["file"].sort(
        key=lambda at: ("path" not in words[at], words[at].endswith("id"), words[at] == "name")
    )
    return {role: places[0] for role, places in found.items() if places}
