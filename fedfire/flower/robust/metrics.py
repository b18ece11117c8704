"""The numbers that another app's nodes report beside their arrays. Any of them may be false."""

import logging
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from statistics import median
from typing import TypeAlias

from flwr.app import MetricRecord, RecordDict

MetricsFunction: TypeAlias = Callable[[list[RecordDict], str], MetricRecord]
Metric: TypeAlias = float | Sequence[float]

_MAX_COUNT = 2**64

log = logging.getLogger(__name__)


def example_shares(contents: Sequence[RecordDict], key: str) -> list[float]:
    """Each node's share of all examples. A node that gives no usable count gets the usual one."""
    reported = [_example_count(content, key) for content in contents]
    usual = median([count for count in reported if count is not None] or [1])
    counts = [usual if count is None else count for count in reported]
    total = sum(counts)
    if not total:
        return [1 / len(counts)] * len(counts)
    return [count / total for count in counts]


def combine_metrics(contents: Sequence[RecordDict], key: str, *, by_mean: bool) -> MetricRecord:
    """The median, or the mean by examples, of each metric that most nodes report.

    Lists are combined place by place. As in Flower, the count under ``key`` is left out.
    """
    shares = example_shares(contents, key)
    reports: dict[tuple[str, int | None], list[tuple[Metric, float]]] = defaultdict(list)
    for content, share in zip(contents, shares, strict=True):
        for name, value in _metrics(content).items():
            reports[name, _length(value)].append((value, share))

    combined = MetricRecord()
    for (name, length), reported in reports.items():
        if name == key or 2 * len(reported) <= len(contents):
            continue
        values, weights = zip(*reported, strict=True)
        if length is None:
            combined[name] = _centre(values, weights, by_mean)
        else:
            places = zip(*values, strict=True)
            combined[name] = [float(_centre(place, weights, by_mean)) for place in places]
    return combined


def combine_metrics_by(
    function: MetricsFunction, contents: Sequence[RecordDict], key: str
) -> MetricRecord | None:
    """What an app's own function makes of the replies with the usual keys, or None if it fails.

    One odd reply can make it raise, so it gets a second try with only the ordinary ones.
    """

    def details(content: RecordDict) -> Hashable:
        lengths = frozenset((name, _length(value)) for name, value in _metrics(content).items())
        records = frozenset((name, frozenset(record)) for name, record in content.items())
        return lengths, records, bool(_example_count(content, key))

    alike = _commonest(contents, _metric_names)
    for chosen in (alike, _commonest(alike, details)):
        try:
            return function(chosen, key)
        except Exception:
            log.exception("The metrics function failed on %d replies.", len(chosen))
    return None


def _centre(values: Sequence[float], shares: Sequence[float], by_mean: bool) -> float:
    """Values that are not finite are left out. If they are the most, the result is NaN."""
    finite = [pair for pair in zip(values, shares, strict=True) if _is_finite(pair[0])]
    if 2 * len(finite) < len(values):
        return float("nan")
    total_share = sum(share for _, share in finite)
    if by_mean and total_share:
        return sum(value * share for value, share in finite) / total_share
    return median(value for value, _ in finite)


def _commonest(
    contents: Sequence[RecordDict], kind_of: Callable[[RecordDict], Hashable]
) -> list[RecordDict]:
    ((usual, _),) = Counter(map(kind_of, contents)).most_common(1)
    return [content for content in contents if kind_of(content) == usual]


def _example_count(content: RecordDict, key: str) -> float | None:
    count = _metrics(content).get(key)
    if isinstance(count, int | float) and 0 <= count < _MAX_COUNT:
        return count
    return None


def _metrics(content: RecordDict) -> Mapping[str, Metric]:
    records = content.metric_records.values()
    return {name: value for record in records for name, value in record.items()}


def _metric_names(content: RecordDict) -> Hashable:
    return frozenset((name, frozenset(record)) for name, record in content.metric_records.items())


def _length(value: Metric) -> int | None:
    return len(value) if isinstance(value, Sequence) else None


def _is_finite(value: float) -> bool:
    return abs(value) <= sys.float_info.max  # ``math.isfinite`` raises for a huge integer.
