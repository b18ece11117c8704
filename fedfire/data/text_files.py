"""Text, tables and numbers as people, spreadsheets and exporters write them."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from charset_normalizer import from_bytes

from fedfire.core.errors import FedfireError

MAX_BYTES = 256 * 2**20
SEPARATORS = ",;\t|"

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


def read_text(path: Path) -> str:
    """With plain line ends and spaces."""
    if path.stat().st_size > MAX_BYTES:
        raise FedfireError(f"{path} is over {MAX_BYTES // 2**20} MiB; split it or move it away.")
    text = decoded_text(path.read_bytes()).rstrip("\x1a")  # DOS ends a file with Ctrl-Z.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\N{NO-BREAK SPACE}", " ")


def decoded_text(content: bytes) -> str:
    """In the first encoding that fits. A label file is too short to be judged by its look."""
    fits = from_bytes(content, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS)
    return str(fits.best())


def table_lines(text: str, separator: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if not (cells and cells[0].startswith("```")):  # It was copied with its code fence.
                yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise FedfireError(f"{path}, line {reader.line_num}: {error}; check its quotes.") from None


def folded(text: str) -> str:
    """Without what a reader would not see as a difference: case, Unicode forms, outer spaces."""
    if text.isascii():
        return text.lower().strip()
    visible = (sign for sign in text if unicodedata.category(sign) != "Cf")
    return unicodedata.normalize("NFKC", "".join(visible)).casefold().strip()


def plain_word(text: str) -> str:
    """Only its letters and digits: ``File name`` and ``file_name`` are the same heading."""
    return re.sub(r"[\W_]", "", folded(text))


def number(written: object) -> float | None:
    """Also with a decimal comma, or the apostrophe by which a spreadsheet keeps it as text."""
    text = folded(str(written)).strip("'\"=").replace(",", ".").replace("\N{MINUS SIGN}", "-")
    with suppress(ValueError):
        value = float(text)
        if "_" not in text and math.isfinite(value):
            return value
    return None


def whole_number(written: object) -> int | None:
    value = number(written)
    return int(value) if value is not None and value.is_integer() else None


def flag(written: str) -> bool | None:
    text = folded(written)
    if text in {"yes", "y", "true", "wahr", "vrai", "verdadero"} or number(text) == 1:
        return True
    if text in {"no", "n", "false", "falsch", "faux", "falso"} or number(text) == 0:
        return False
    return None
