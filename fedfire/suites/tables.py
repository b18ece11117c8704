"""Means and deviations over the seeds."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from statistics import fmean, stdev

from fedfire.suites.figures import CHANGE, is_share
from fedfire.suites.jobs import RunResult
from fedfire.suites.suite import GridCell, TableSpec, Value


@dataclass(frozen=True)
class CellResult:
    """A cell with its result, with the reason why it failed, or with neither if it has not run."""

    cell: GridCell
    result: RunResult | None = None
    failure: str | None = None

    def at(self, key: str) -> Value:
        if key in self.cell.point:
            return self.cell.point[key]
        value = getattr(self.cell.settings, key.replace("-", "_"), None)
        return value if isinstance(value, bool | int | float) else str(value or "none")


@dataclass(frozen=True)
class Statistic:
    """``values`` has one for each of the ``seeds`` whose runs have the figure."""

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
        text += f" ({len(self.values)} of {self.seeds})" * (len(self.values) < self.seeds)
        return text + self.note

    def _number(self, value: float) -> str:
        if self.figure == CHANGE:
            return f"{100 * value:+z.1f}"
        if is_share(self.figure):
            return f"{100 * value:.1f}"
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


@dataclass(frozen=True)
class ResultTable:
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
            return "Shares are in percent." * any(map(is_share, spec.figures))
        return f"{spec.figures[0]}{', in percent,' * is_share(spec.figures[0])} by {spec.columns}"


def tabulate(spec: TableSpec, outcomes: Sequence[CellResult]) -> ResultTable:
    shown = [o for o in outcomes if all(o.at(key) in axis for key, axis in spec.where.items())]
    known = sorted({name for o in shown if o.result for name in o.result.figures})
    figures = [
        name
        for figure in spec.figures
        for name in ([n for n in known if fnmatchcase(n, figure)] if "*" in figure else [figure])
    ]
    # By row, column and seed. Dictionaries keep the order of the grid.
    groups: dict[tuple[Value, ...], dict[Value, dict[int, list[CellResult]]]] = {}
    columns: dict[Value, str] = {}
    for outcome in shown:
        row = groups.setdefault(tuple(map(outcome.at, spec.rows)), {})
        for figure in figures:
            column = outcome.at(spec.columns) if spec.columns else figure
            columns[column] = figure
            row.setdefault(column, defaultdict(list))[outcome.cell.settings.seed].append(outcome)
    combine: Callable[[list[float]], float] = min if spec.combine == "worst" else fmean
    rows = {
        name: [
            _statistic(figure, row.get(column, {}), combine) for column, figure in columns.items()
        ]
        for name, row in groups.items()
    }
    return ResultTable(spec, list(columns), rows)


def _statistic(
    figure: str, by_seed: Mapping[int, list[CellResult]], combine: Callable[[list[float]], float]
) -> Statistic:
    values = []
    for outcomes in by_seed.values():
        # A mean or a worst case over some of the cells would pass for one over all of them.
        if len(results := [o.result for o in outcomes if o.result]) == len(outcomes):
            absent = 0 if figure.startswith("chose-") else None
            figures = (result.figures.get(figure, absent) for result in results)
            if known := [value for value in figures if value is not None]:
                values.append(combine(known))
    runs = [o.result.figures for outcomes in by_seed.values() for o in outcomes if o.result]
    return Statistic(figure, values, len(by_seed), _evictions(runs) if figure == CHANGE else "")


def _evictions(runs: Sequence[Mapping[str, float]]) -> str:
    """In how many runs all attackers were evicted, by which round, and any honest evictions."""
    rounds = [run["eviction-round"] for run in runs if run.get("attackers-evicted") == 1]
    honest = sum(run.get("honest-evicted", 0) for run in runs)
    caught = f", {len(rounds)} out by {max(rounds):g}" if rounds else ""
    return caught + (f", {honest:g} HONEST EVICTED" if honest else "")
