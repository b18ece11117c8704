"""A suite's results as CSV and as a page."""

from collections.abc import Sequence
from pathlib import Path

from fedfire.core.storage import write_result
from fedfire.report.page import render
from fedfire.report.plots import Plot, Series, bar_plot, line_plot
from fedfire.report.spreadsheet import csv_bytes
from fedfire.suites.figures import is_share
from fedfire.suites.suite import Suite, TableSpec
from fedfire.suites.tables import CellResult, ResultTable, tabulate

_LOGARITHMIC_RATIO = 50


def result_tables(suite: Suite, outcomes: Sequence[CellResult]) -> list[ResultTable]:
    rows = [key for key in varied_keys(outcomes) if key != "seed"] or ["task"]
    specs = suite.tables or [TableSpec(title=suite.title, rows=rows)]
    return [table for spec in specs if (table := tabulate(spec, outcomes)).rows]


def varied_keys(outcomes: Sequence[CellResult]) -> list[str]:
    return [key for key in _keys(outcomes) if len({o.at(key) for o in outcomes}) > 1]


def write_results(folder: Path, suite: Suite, outcomes: Sequence[CellResult]) -> None:
    tables = result_tables(suite, outcomes)
    write_result(folder / "runs.csv", _runs_csv(outcomes))
    write_result(folder / "tables.csv", _tables_csv(tables))
    varied = varied_keys(outcomes)
    page = render(
        "suite.html",
        suite=suite,
        tables=[(table, _plot(table)) for table in tables],
        outcomes=outcomes,
        finished=sum(bool(outcome.result) for outcome in outcomes),
        failures=[(describe(o, varied), o.failure) for o in outcomes if o.failure],
        grid={
            key: ", ".join(dict.fromkeys(str(outcome.at(key)) for outcome in outcomes))
            for key in _keys(outcomes)
            if key not in {"weights", "seed-images", "from"}
        },
    )
    write_result(folder / "report.html", page.encode())


def describe(outcome: CellResult, keys: Sequence[str]) -> str:
    return " ".join(f"{key}={outcome.at(key)}" for key in keys) or "the only run"


def _keys(outcomes: Sequence[CellResult]) -> list[str]:
    return list(dict.fromkeys(key for outcome in outcomes for key in outcome.cell.point))


def _runs_csv(outcomes: Sequence[CellResult]) -> bytes:
    keys = _keys(outcomes)
    figures = list(dict.fromkeys(name for o in outcomes if o.result for name in o.result.figures))
    rows = (
        [
            *map(outcome.at, keys),
            *(outcome.result and outcome.result.figures.get(name) for name in figures),
            outcome.result and outcome.result.model_sha256,
            outcome.failure,
        ]
        for outcome in outcomes
    )
    return csv_bytes([*keys, *figures, "model-sha256", "failure"], rows)


def _tables_csv(tables: Sequence[ResultTable]) -> bytes:
    rows = (
        [table.spec.title, _label(row), column, s.figure, s.mean, s.deviation, len(s.values)]
        for table in tables
        for row, statistics in table.rows.items()
        for column, s in zip(table.columns, statistics, strict=True)
    )
    return csv_bytes(["table", "row", "column", "figure", "mean", "deviation", "seeds"], rows)


def _plot(table: ResultTable) -> Plot | None:
    spec, figure = table.spec, table.spec.figures[0]
    if not spec.plot or not table.columns:
        return None
    name = "share of rounds" if figure == "chose-*" else figure
    x = [column for column in table.columns if not isinstance(column, str)]
    if spec.plot == "lines" and len(x) == len(table.columns):
        series = [
            Series(_label(row), x, [s.mean for s in each], [s.deviation or 0 for s in each])
            for row, each in table.rows.items()
        ]
        wide = 0 < _LOGARITHMIC_RATIO * min(x) < max(x)
        return line_plot(series, spec.columns or "", name, percent=is_share(figure), log_x=wide)
    by_column = dict(
        zip(map(str, table.columns), zip(*table.rows.values(), strict=True), strict=True)
    )
    stacked = figure == "chose-*"
    deviations = {column: [s.deviation or 0 for s in each] for column, each in by_column.items()}
    return bar_plot(
        list(map(_label, table.rows)),
        {column: [s.mean for s in each] for column, each in by_column.items()},
        name,
        deviations=None if stacked else deviations,
        stacked=stacked,
        percent=is_share(figure),
    )


def _label(row: Sequence[object]) -> str:
    return ", ".join(map(str, row))
