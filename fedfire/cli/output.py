"""Results on standard output. Names that users chose stay text."""

import json
import shlex
from collections.abc import Iterable, Sequence
from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def plain(text: object) -> str:
    """Control characters are spelt out, so that a file's name cannot steer the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def say(text: object = "") -> None:
    typer.echo(plain(text))


def say_json(value: object) -> None:
    typer.echo(json.dumps(value, indent=1))


def say_table(heading: Sequence[str], rows: Iterable[Sequence[object]], names: int = 1) -> None:
    """The first ``names`` columns are flush left, and the figures flush right."""
    body = [[plain(_cell(value)) for value in row] for row in rows]
    table = [list(heading), *body]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        cells = [
            cell.ljust(width) if column < names else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(line, widths, strict=True))
        ]
        say("  ".join(cells))


def suggest(*words: object) -> None:
    say()
    say(f"Next: {shlex.join(['fedfire', *map(str, words)])}")


def _cell(value: object) -> object:
    if value is None:
        return "-"
    return f"{value:.3f}" if isinstance(value, float) else value
