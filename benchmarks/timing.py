"""Times rivals in turns, so that a busy machine slows them alike, and prints tables."""

import time
from collections.abc import Callable, Mapping


def best_milliseconds(rivals: Mapping[str, Callable[[], object]], turns: int) -> dict[str, float]:
    """The least processor time of each."""
    best = dict.fromkeys(rivals, float("inf"))
    for _ in range(turns):
        for name, work in rivals.items():
            start = time.process_time()
            work()
            best[name] = min(best[name], 1000 * (time.process_time() - start))
    return best


def row(*cells: object) -> None:
    """Prints one row of a Markdown table."""
    texts = [f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print(f"| {' | '.join(texts)} |", flush=True)
