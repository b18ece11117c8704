"""The figures that a suite keeps of each run."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean

from fedfire.rounds.record import RoundRecord
from fedfire.training.runs.results import Summary

_HETEROGENEITY_ROUNDS = 10  # As in the hybrid paper.
CHANGE = "accuracy-change"  # Against a second run, so it is not kept with a run.

# Each figure, and whether it is a share. A run lacks those that do not apply to it.
FIGURES = {
    "accuracy": True,
    CHANGE: True,
    "validation": True,
    "fire-recall": True,
    "false-alarm-rate": True,
    "backdoor-success": True,
    "true-positives": True,
    "bound": True,
    "bytes": False,
    "attackers-evicted": True,
    "eviction-round": False,
    "honest-evicted": False,
    "attacker-counted": True,
    "heterogeneity": False,
    "milliseconds": False,
    "fewest-turns": False,
    "most-turns": False,
    "chose-*": True,
}


def is_share(figure: str) -> bool:
    return FIGURES.get(figure, FIGURES["chose-*"])


def figures_of(
    summary: Summary, records: Sequence[RoundRecord], seconds: Sequence[float]
) -> dict[str, float]:
    attackers, test = set(summary.attackers or ()), summary.test
    turns = Counter(record.coordinator for record in records if record.coordinator)
    choices = Counter(record.chosen for record in records if record.chosen)
    weighed = [record.weights for record in records if record.weights and attackers]
    figures = {
        "accuracy": test.balanced_accuracy if test else summary.accuracy,
        "validation": (
            summary.validation.balanced_accuracy if summary.validation else records[-1].accuracy
        ),
        "fire-recall": test and test.fire_recall,
        "false-alarm-rate": test and test.false_alarm_rate,
        "backdoor-success": summary.backdoor_success,
        "bytes": summary.uplink_bytes_per_update,
        "attackers-evicted": _mean(name in summary.evicted for name in attackers),
        "eviction-round": max(
            (summary.evicted[name] for name in attackers & summary.evicted.keys()), default=None
        ),
        "honest-evicted": len(summary.evicted.keys() - attackers),
        "attacker-counted": _mean(any(map(each.get, attackers)) for each in weighed),
        "heterogeneity": _mean(r.heterogeneity for r in records[:_HETEROGENEITY_ROUNDS]),
        "milliseconds": _mean(1000 * each for each in seconds),
        "fewest-turns": min(turns.values(), default=None),
        "most-turns": max(turns.values(), default=None),
        **{f"chose-{rule}": count / choices.total() for rule, count in sorted(choices.items())},
    }
    return {name: value for name, value in figures.items() if isinstance(value, int | float)}


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
