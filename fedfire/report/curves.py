"""A run's plots by round. Each is None where the records have nothing to show."""

from collections import Counter
from collections.abc import Mapping

from fedfire.attacks.plan import split_phases
from fedfire.model.heads.metrics import Rates
from fedfire.report.plots import Plot, Series, bar_plot, line_plot
from fedfire.report.run import RunHistory

_BYTES_IN = {"kB": 1e3, "MB": 1e6}


def validations(run: RunHistory) -> dict[int, Rates]:
    """By the round that made the model: nodes report on it while they train the next."""
    known = {record.round - 1: record.validation for record in run.records if record.round > 1}
    if run.summary and run.summary.validation:
        known[run.summary.selected_round] = run.summary.validation
    return known


def accuracies(run: RunHistory) -> dict[int, float]:
    """By round: balanced accuracy on fire, and plain accuracy on a research task."""
    if run.is_fire:
        scores = {round: rates.balanced_accuracy for round, rates in validations(run).items()}
    else:
        scores = {record.round: record.accuracy for record in run.records}
    return {round: score for round, score in scores.items() if score is not None}


def accuracy_plot(run: RunHistory) -> Plot | None:
    scores = accuracies(run)
    if not scores:
        return None
    label = "Balanced accuracy" if run.is_fire else "Accuracy"
    return line_plot([_series("", scores)], "Round", label, percent=True, marks=_marks(run))


def errors_plot(run: RunHistory) -> Plot | None:
    missed = {}
    false_alarms = {}
    for round, rates in validations(run).items():
        if rates.fire_recall is not None:
            missed[round] = 1 - rates.fire_recall
        if rates.false_alarm_rate is not None:
            false_alarms[round] = rates.false_alarm_rate
    if not (missed or false_alarms):
        return None
    series = [_series("Fires missed", missed), _series("False alarms", false_alarms)]
    return line_plot(series, "Round", "Share of pictures", percent=True, from_zero=True)


def rules_plot(run: RunHistory) -> Plot | None:
    choices = Counter(record.chosen for record in run.records if record.chosen)
    if not choices:
        return None
    rules, counts = zip(*choices.most_common(), strict=True)
    return bar_plot(rules, {"": counts}, "Rounds in which it was chosen")


def heterogeneity_plot(run: RunHistory) -> Plot | None:
    values = {record.round: record.heterogeneity for record in run.records if record.heterogeneity}
    if not values:
        return None
    return line_plot([_series("", values)], "Round", "Heterogeneity", log_y=True)


def bytes_plot(run: RunHistory) -> Plot | None:
    sent = {record.round: sum(record.payload_bytes.values()) for record in run.records}
    if not any(sent.values()):
        return None
    unit = "MB" if max(sent.values()) >= _BYTES_IN["MB"] else "kB"
    series = _series("", {round: count / _BYTES_IN[unit] for round, count in sent.items()})
    return line_plot([series], "Round", f"{unit} from all nodes", from_zero=True)


def _marks(run: RunHistory) -> dict[str, list[int]]:
    """The rounds at which a plot has vertical lines, by their meaning."""
    phases = split_phases(run.settings.attack, run.settings.attack_from) if run.attackers else ()
    marks = {
        "Attack begins": sorted(rounds.start for rounds, _ in phases)[:1],
        "Eviction": sorted({eviction.round for eviction in run.evictions}),
        "Selected": [run.summary.selected_round] if run.summary and run.is_fire else [],
    }
    return {
        name: [round for round in rounds if round in run.rounds] for name, rounds in marks.items()
    }


def _series(name: str, values: Mapping[int, float]) -> Series:
    """The line breaks where rounds are missing."""
    following = {round + 1 for round in sorted(values)[:-1]}
    rounds = sorted(values.keys() | following)
    return Series(name, rounds, [values.get(round) for round in rounds])
