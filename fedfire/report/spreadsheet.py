"""CSV in which text stays text."""

import csv
import io
from collections.abc import Iterable, Sequence

from fedfire.core.formatting import visible

_FORMULA_SIGNS = ("=", "+", "-", "@")  # A spreadsheet would run text that begins with one.


def csv_bytes(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Numbers stay numbers, and None is an empty cell. Excel needs the mark of UTF-8."""
    out = io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_cell, row) for row in (heading, *rows))
    return out.getvalue().encode("utf-8-sig")


def _cell(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    text = visible(str(value))
    if text.lstrip().startswith(_FORMULA_SIGNS):
        return f"'{text}"
    return text
