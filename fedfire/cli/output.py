"""Results on standard output. Names that users chose stay text."""

import json
import shlex
from collections.abc import Iterable, Sequence
from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def plain(text: object) -> str:
    """Control characters are spelt out, so that a file's name cannot steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def say(text: object = "") -> None:
    typer.echo(plain(text))


def say_json(value: object) -> None:
    typer.echo(json.dumps(value, indent=1))


def say_table(heading: Sequence[str], rows: Iterable[Sequence[object]], names: int = 1) -> None:
    """The first ``names`` columns are flush left, and the figures flush right."""
    table = [list(heading), *([plain(_cell(value)) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        aligns = "<" * names + ">" * len(row)
        say("  ".join(f"{c:{a}{w}}" for c, a, w in zip(row, aligns, widths, strict=False)))


def suggest(*words: object) -> None:
    say()
    say(f"Next: {shlex.join(['fedfire', *map(str, words)])}")


def _cell(value: object) -> object:
    if value is None:
        return "-"
    return f"{value:.3f}" if isinstance(value, float) else value
