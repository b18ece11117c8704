"""What a count of false alarms says about their rate, with 95% confidence."""

import math
from collections.abc import Iterator
from itertools import accumulate, count, islice

DOUBT = 0.05

_BISECTIONS = 50


def cumulative(expected: float) -> Iterator[float]:
    """The chances of at most 0, 1, 2 and so on."""
    logarithm = math.log(expected)
    chances = (math.exp(k * logarithm - expected - math.lgamma(k + 1)) for k in count())
    return accumulate(chances)


def upper_bound(seen: int) -> float:
    """The largest expected count that having seen so few does not rule out, found by bisection."""
    low = float(seen)
    high = 2.0 * seen + 10
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        chance_of_so_few = next(islice(cumulative(middle), seen, None))
        if chance_of_so_few > DOUBT:
            low = middle
        else:
            high = middle
    return high
