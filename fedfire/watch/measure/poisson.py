"""What a count of false alarms says about their rate, with 95% confidence."""

import math
from collections.abc import Iterator
from itertools import accumulate, count, islice

DOUBT = 0.05


def cumulative(expected: float) -> Iterator[float]:
    """The chances of at most 0, 1, 2 and so on."""
    logarithm = math.log(expected)
    return accumulate(math.exp(n * logarithm - expected - math.lgamma(n + 1)) for n in count())


def upper_bound(seen: int) -> float:
    """The largest expected count that having seen so few does not rule out."""
    low, high = float(seen), 2.0 * seen + 10
    for _ in range(50):
        middle = (low + high) / 2
        is_possible = next(islice(cumulative(middle), seen, None)) > DOUBT
        low, high = (middle, high) if is_possible else (low, middle)
    return high
