"""CSV in which text stays text."""

import csv
import io
from collections.abc import Iterable, Sequence

from fedfire.core.formatting import visible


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
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
