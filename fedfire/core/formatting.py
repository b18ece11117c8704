"""Numbers and names as a reader wants them."""

import re
from collections.abc import Collection, Sequence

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
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"


def size(count: float) -> str:
    for power, unit in ((9, "GB"), (6, "MB"), (3, "kB")):
        if count >= 10**power:
            return f"{count / 10**power:,.1f} {unit}"
    return f"{count:.0f} B"


def listed(names: Collection[str], limit: int = 4) -> str:
    """Such as "a, b and c". Past the limit, the last word counts the others."""
    words = list(names)
    if len(words) > limit:
        others = len(words) - limit + 1
        words[limit - 1 :] = [f"{others} others"]
    if len(words) <= 1:
        return "".join(words)
    return f"{', '.join(words[:-1])} and {words[-1]}"


def spans(rounds: Sequence[int]) -> str:
    """Such as "rounds 2-5 and 9", for rounds in order."""
    runs: list[list[int]] = []
    for number in rounds:
        if runs and number == runs[-1][-1] + 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    if len(runs) > 4:
        return f"{len(rounds)} rounds from {rounds[0]} to {rounds[-1]}"

    words = [f"{run[0]}\N{EN DASH}{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    noun = "rounds" if len(rounds) > 1 else "round"
    return f"{noun} {listed(words)}"
