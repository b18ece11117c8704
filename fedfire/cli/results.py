"""A detector's figures, for people."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from fedfire.cli.output import say, say_table

if TYPE_CHECKING:
    from fedfire.model.heads.metrics import Rates
    from fedfire.training.runs.results import Summary


def say_rates(overall: "Rates", by_source: "Mapping[str, Rates]") -> None:
    rows = [*(by_source.items() if len(by_source) > 1 else ()), ("(all)", overall)]
    say_table(
        ["source", "balanced accuracy", "fire recall", "false-alarm rate"],
        ([n, r.balanced_accuracy, r.fire_recall, r.false_alarm_rate] for n, r in rows),
    )


def say_summary(summary: "Summary") -> None:
    for line in summary.describe():
        say(line)
    say()
    if summary.test:
        say(f"On the {summary.test_name}:")
        say_rates(summary.test, summary.test_by_source)
    for line in summary.describe_test()[bool(summary.test) :]:
        say(line)
