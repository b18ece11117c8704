"""A run's plots by round. Each is None where the records have nothing to show."""

from collections import Counter
from collections.abc import Mapping

from fedfire.attacks.plan import split_phases
from fedfire.model.heads.metrics import Rates
from fedfire.report.plots import Plot, Series, bar_plot, line_plot
from fedfire.report.run import RunHistory


def validations(run: RunHistory) -> dict[int, Rates]:
    """By the round that made the model: nodes report on it while they train the next."""
    known = {r.round - 1: r.validation for r in run.records if r.round > 1}
    if run.summary and run.summary.validation:
        known[run.summary.selected_round] = run.summary.validation
    return known


def accuracies(run: RunHistory) -> dict[int, float]:
    if not run.is_fire:
        return {r.round: r.accuracy for r in run.records if r.accuracy is not None}
    scores = {round: rates.balanced_accuracy for round, rates in validations(run).items()}
    return {round: score for round, score in scores.items() if score is not None}


def accuracy_plot(run: RunHistory) -> Plot | None:
    if not (scores := accuracies(run)):
        return None
    label = "Balanced accuracy" if run.is_fire else "Accuracy"
    return line_plot([_series("", scores)], "Round", label, percent=True, marks=_marks(run))


def errors_plot(run: RunHistory) -> Plot | None:
    known = validations(run).items()
    missed = {n: 1 - r.fire_recall for n, r in known if r.fire_recall is not None}
    false = {n: r.false_alarm_rate for n, r in known if r.false_alarm_rate is not None}
    if not (missed or false):
        return None
    series = [_series("Fires missed", missed), _series("False alarms", false)]
    return line_plot(series, "Round", "Share of pictures", percent=True, from_zero=True)


def rules_plot(run: RunHistory) -> Plot | None:
    if not (counts := dict(Counter(r.chosen for r in run.records if r.chosen).most_common())):
        return None
    return bar_plot(list(counts), {"": list(counts.values())}, "Rounds in which it was chosen")


def heterogeneity_plot(run: RunHistory) -> Plot | None:
    if not (values := {r.round: r.heterogeneity for r in run.records if r.heterogeneity}):
        return None
    return line_plot([_series("", values)], "Round", "Heterogeneity", log_y=True)


def bytes_plot(run: RunHistory) -> Plot | None:
    sent = {r.round: sum(r.payload_bytes.values()) for r in run.records}
    if not any(sent.values()):
        return None
    unit, scale = ("MB", 1e6) if max(sent.values()) >= 1e6 else ("kB", 1e3)
    series = _series("", {round: count / scale for round, count in sent.items()})
    return line_plot([series], "Round", f"{unit} from all nodes", from_zero=True)


def _marks(run: RunHistory) -> dict[str, list[int]]:
    phases = split_phases(run.settings.attack, run.settings.attack_from) if run.attackers else ()
    marks = {
        "Attack begins": sorted(rounds.start for rounds, _ in phases)[:1],
        "Eviction": sorted({eviction.round for eviction in run.evictions}),
        "Selected": [run.summary.selected_round] if run.summary and run.is_fire else [],
    }
    return {name: [n for n in rounds if n in run.rounds] for name, rounds in marks.items()}


def _series(name: str, values: Mapping[int, float]) -> Series:
    """The line breaks where rounds are missing."""
    rounds = sorted({*values, *(n + 1 for n in sorted(values)[:-1])})
    return Series(name, rounds, [values.get(n) for n in rounds])
