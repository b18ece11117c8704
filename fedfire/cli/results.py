"""A detector's figures, for people."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from fedfire.cli.output import say, say_table

if TYPE_CHECKING:
    from fedfire.model.heads.metrics import Rates
    from fedfire.training.runs.summary import Summary


def say_rates(overall: "Rates", by_source: "Mapping[str, Rates]") -> None:
    rates_by_name = list(by_source.items()) if len(by_source) > 1 else []
    rates_by_name.append(("(all)", overall))
    rows = [
        [name, rates.balanced_accuracy, rates.fire_recall, rates.false_alarm_rate]
        for name, rates in rates_by_name
    ]
    say_table(["source", "balanced accuracy", "fire recall", "false-alarm rate"], rows)


def say_summary(summary: "Summary") -> None:
    for line in summary.describe():
        say(line)
    say()
    if summary.test:
        say(f"On the {summary.test_name}:")
        say_rates(summary.test, summary.test_by_source)
        closing_lines = summary.remarks()
    else:
        closing_lines = summary.describe_test()
    for line in closing_lines:
        say(line)
