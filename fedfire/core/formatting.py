"""Numbers and names as a reader wants them."""

import re
from collections.abc import Collection, Sequence
from itertools import groupby

# What XML or UTF-8 cannot hold, and what would turn the surrounding text around.
_INVISIBLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    return _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], text)


def printable(text: object) -> str:
    """A file's name may hold bytes that are no UTF-8."""
    return str(text).encode(errors="backslashreplace").decode()


def natural_order(name: object) -> tuple[str, str]:
    """A key that sorts 2 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(name)), str(name)


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def size(count: float) -> str:
    for power, unit in ((9, "GB"), (6, "MB"), (3, "kB")):
        if count >= 10**power:
            return f"{count / 10**power:,.1f} {unit}"
    return f"{count:.0f} B"


def listed(names: Collection[str], most: int = 4) -> str:
    words = list(names)
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} others"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def spans(rounds: Sequence[int]) -> str:
    """Such as "rounds 2-5 and 9", for rounds in order."""
    runs = [[r for _, r in run] for _, run in groupby(enumerate(rounds), lambda p: p[1] - p[0])]
    words = [f"{run[0]}" + f"\N{EN DASH}{run[-1]}" * (len(run) > 1) for run in runs]
    if len(words) > 4:
        return f"{len(rounds)} rounds from {rounds[0]} to {rounds[-1]}"
    return f"round{'s' * (len(rounds) > 1)} {listed(words)}"
