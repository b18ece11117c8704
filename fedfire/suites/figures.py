"""The figures that a suite keeps of each run."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean

from fedfire.rounds.record import RoundRecord
from fedfire.training.runs.summary import Summary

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
    """Those of ``FIGURES`` that the run has. ``seconds`` is the time of each aggregation."""
    test = summary.test
    validation = summary.validation
    turns = Counter(record.coordinator for record in records if record.coordinator)
    choices = Counter(record.chosen for record in records if record.chosen)
    figures = {
        "accuracy": test.balanced_accuracy if test else summary.accuracy,
        "validation": validation.balanced_accuracy if validation else records[-1].accuracy,
        "fire-recall": test.fire_recall if test else None,
        "false-alarm-rate": test.false_alarm_rate if test else None,
        "backdoor-success": summary.backdoor_success,
        "bytes": summary.uplink_bytes_per_update,
        **_defense_figures(summary, records),
        "heterogeneity": _mean(record.heterogeneity for record in records[:_HETEROGENEITY_ROUNDS]),
        "milliseconds": _mean(1000 * duration for duration in seconds),
        "fewest-turns": min(turns.values(), default=None),
        "most-turns": max(turns.values(), default=None),
        **{f"chose-{rule}": count / choices.total() for rule, count in sorted(choices.items())},
    }
    return {name: value for name, value in figures.items() if value is not None}


def _defense_figures(summary: Summary, records: Sequence[RoundRecord]) -> dict[str, float | None]:
    attackers = set(summary.attackers or ())
    eviction_rounds = [summary.evicted[name] for name in attackers & summary.evicted.keys()]
    was_counted = [
        any(record.weights.get(name) for name in attackers)
        for record in records
        if record.weights and attackers
    ]
    return {
        "attackers-evicted": _mean(name in summary.evicted for name in attackers),
        "eviction-round": max(eviction_rounds, default=None),
        "honest-evicted": len(summary.evicted.keys() - attackers),
        "attacker-counted": _mean(was_counted),
    }


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
