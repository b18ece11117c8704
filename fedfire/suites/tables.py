"""Means and deviations over the seeds."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from statistics import fmean, stdev
from typing import TypeAlias

from fedfire.suites.figures import CHANGE, is_share
from fedfire.suites.jobs import RunResult
from fedfire.suites.suite import GridCell, TableSpec, Value

BySeed: TypeAlias = dict[int, list["CellResult"]]
Combine: TypeAlias = Callable[[list[float]], float]


@dataclass(frozen=True)
class CellResult:
    """A cell with its result, with the reason why it failed, or with neither if it has not run."""

    cell: GridCell
    result: RunResult | None = None
    failure: str | None = None

    def at(self, key: str) -> Value:
        """The cell's value on an axis, or else its setting of that name."""
        if key in self.cell.point:
            return self.cell.point[key]
        value = getattr(self.cell.settings, key.replace("-", "_"), None)
        if isinstance(value, bool | int | float):
            return value
        return str(value or "none")


@dataclass(frozen=True)
class Statistic:
    """One entry of a table: a figure's value for each of the ``seeds`` whose runs have it."""

    figure: str
    values: Sequence[float]
    seeds: int
    note: str = ""

    @property
    def mean(self) -> float | None:
        return fmean(self.values) if self.values else None

    @property
    def deviation(self) -> float | None:
        return stdev(self.values) if len(self.values) > 1 else None

    def __str__(self) -> str:
        if self.mean is None:
            return "-"
        text = self._number(self.mean)
        if self.figure == CHANGE and self.seeds > 1:
            text += f" ({self._number(min(self.values))})"
        elif self.deviation:
            text += f" ± {self._number(self.deviation)}"
        if len(self.values) < self.seeds:
            text += f" ({len(self.values)} of {self.seeds})"
        return text + self.note

    def _number(self, value: float) -> str:
        if self.figure == CHANGE:
            return f"{100 * value:+z.1f}"
        if is_share(self.figure):
            return f"{100 * value:.1f}"
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


@dataclass(frozen=True)
class ResultTable:
    """A table of a suite, filled in. Each row has a statistic for each of the ``columns``."""

    spec: TableSpec
    columns: list[Value]
    rows: dict[tuple[Value, ...], list[Statistic]]

    @property
    def heading(self) -> list[str]:
        return [*self.spec.rows, *map(str, self.columns)]

    @property
    def legend(self) -> str:
        """What the numbers are."""
        spec = self.spec
        if spec.figures == [CHANGE]:
            return "Points against FedAvg among the honest nodes alone, the worst seed in brackets."
        if not spec.columns:
            return "Shares are in percent." if any(map(is_share, spec.figures)) else ""
        figure = spec.figures[0]
        if is_share(figure):
            return f"{figure}, in percent, by {spec.columns}"
        return f"{figure} by {spec.columns}"


def tabulate(spec: TableSpec, outcomes: Sequence[CellResult]) -> ResultTable:
    shown = [
        outcome
        for outcome in outcomes
        if all(outcome.at(key) in axis for key, axis in spec.where.items())
    ]
    figures = _expanded(spec.figures, shown)

    # Dictionaries keep the order of the grid.
    groups: dict[tuple[Value, ...], dict[Value, BySeed]] = {}
    figure_of_column: dict[Value, str] = {}
    for outcome in shown:
        row = groups.setdefault(tuple(map(outcome.at, spec.rows)), {})
        for figure in figures:
            column = outcome.at(spec.columns) if spec.columns else figure
            figure_of_column[column] = figure
            by_seed = row.setdefault(column, defaultdict(list))
            by_seed[outcome.cell.settings.seed].append(outcome)

    combine: Combine = min if spec.combine == "worst" else fmean
    rows = {
        name: [
            _statistic(figure, row.get(column, {}), combine)
            for column, figure in figure_of_column.items()
        ]
        for name, row in groups.items()
    }
    return ResultTable(spec, list(figure_of_column), rows)


def _expanded(figures: Sequence[str], outcomes: Sequence[CellResult]) -> list[str]:
    """With each pattern, such as ``chose-*``, replaced by the figures that match it."""
    known = sorted({name for run in _figures_by_run(outcomes) for name in run})
    names = []
    for figure in figures:
        if "*" in figure:
            names += [name for name in known if fnmatchcase(name, figure)]
        else:
            names.append(figure)
    return names


def _statistic(figure: str, by_seed: BySeed, combine: Combine) -> Statistic:
    if_absent = 0 if figure.startswith("chose-") else None
    values = []
    all_runs = []
    for outcomes in by_seed.values():
        runs = _figures_by_run(outcomes)
        all_runs += runs
        found = [run.get(figure, if_absent) for run in runs]
        known = [value for value in found if value is not None]
        # A mean or a worst case over some of the cells would pass for one over all of them.
        if known and len(runs) == len(outcomes):
            values.append(combine(known))

    note = _evictions(all_runs) if figure == CHANGE else ""
    return Statistic(figure, values, len(by_seed), note)


def _figures_by_run(outcomes: Sequence[CellResult]) -> list[Mapping[str, float]]:
    return [outcome.result.figures for outcome in outcomes if outcome.result]


def _evictions(runs: Sequence[Mapping[str, float]]) -> str:
    """In how many runs all attackers were evicted, by which round, and any honest evictions."""
    rounds = [run["eviction-round"] for run in runs if run.get("attackers-evicted") == 1]
    honest = sum(run.get("honest-evicted", 0) for run in runs)
    note = ""
    if rounds:
        note += f", {len(rounds)} out by {max(rounds):g}"
    if honest:
        note += f", {honest:g} HONEST EVICTED"
    return note
