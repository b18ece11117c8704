"""The numbers that another app's nodes report beside their arrays. Any of them may be false."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from statistics import median
from typing import TypeAlias

import numpy as np
from flwr.app import MetricRecord, RecordDict

from fedfire.core.arrays import Doubles

MetricsFunction: TypeAlias = Callable[[list[RecordDict], str], MetricRecord]


def example_counts(contents: Sequence[RecordDict], key: str) -> Doubles:
    """A node that gives no usable count gets the usual one."""
    given = [_numbers(content).get(key, -1) for content in contents]
    usual = median([count for count in given if count >= 0] or [1])
    counts = np.array([count if count >= 0 else usual for count in given], np.float64)
    return counts / counts.max() if counts.any() else np.ones_like(counts)


def combined_metrics(
    contents: Sequence[RecordDict], function: MetricsFunction | None, key: str
) -> MetricRecord:
    """``function`` gets only replies with the usual keys. Without, each number's median."""
    if function and contents:
        ((usual, _),) = Counter(map(_keys, contents)).most_common(1)
        return function([content for content in contents if _keys(content) == usual], key)
    reported = defaultdict(list)
    for content in contents:
        for name, value in _numbers(content).items():
            reported[name].append(value)
    return MetricRecord({k: median(v) for k, v in reported.items() if 2 * len(v) > len(contents)})


def _numbers(content: RecordDict) -> dict[str, float]:
    pairs = (pair for record in content.metric_records.values() for pair in record.items())
    return {k: v for k, v in pairs if not isinstance(v, list) and abs(v) < math.inf}


def _keys(content: RecordDict) -> frozenset[tuple[str, str, int | None]]:
    return frozenset(
        (record, key, len(value) if isinstance(value, list) else None)
        for record, metrics in content.metric_records.items()
        for key, value in metrics.items()
    )
