"""Numbers and names as a reader wants them."""

import re
from collections.abc import Collection

# What XML or UTF-8 cannot hold, and what would turn the surrounding text around.
_INVISIBLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    return _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], text)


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
