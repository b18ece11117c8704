"""A detector's figures, for people."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from fedfire.cli.output import say, say_table
from fedfire.data.vocabulary import SYNTHETIC
from fedfire.formatting import plural

if TYPE_CHECKING:
    from fedfire.learning.metrics import Rates
    from fedfire.runs.results import Summary


def say_rates(overall: "Rates", by_source: "Mapping[str, Rates]") -> None:
    rows = [*(by_source.items() if len(by_source) > 1 else ()), ("(all)", overall)]
    say_table(
        ["source", "balanced accuracy", "fire recall", "false-alarm rate"],
        ([n, r.balanced_accuracy, r.fire_recall, r.false_alarm_rate] for n, r in rows),
    )


def say_summary(summary: "Summary") -> None:
    ratio = 4 * summary.parameters / max(1, summary.uplink_bytes_per_update)
    say(f"Trained for {plural(summary.rounds, 'round')} on {summary.backbone}.")
    say(f"Selected the model of round {summary.selected_round}: {summary.model_sha256}")
    say(f"Each update took {summary.uplink_bytes_per_update:,} bytes (compressed {ratio:.0f}x).")
    if summary.attackers:
        say(f"Attackers: {', '.join(summary.attackers)}")
    for node, round in summary.evicted.items():
        say(f"Evicted {node} in round {round}: {summary.eviction_reasons[node]}")
    for node, counts in summary.rejections.items():
        say(f"Rejected from {node}: {', '.join(f'{n} x {why}' for why, n in counts.items())}")
    say()
    if summary.test:
        say("On the test split:")
        say_rates(summary.test, summary.test_by_source)
    elif summary.accuracy is not None:
        say(f"Accuracy on the test split: {summary.accuracy:.3f}")
    else:
        say("The data set has no test split, so the model is untested.")
    if summary.synthetic:
        say(SYNTHETIC)
