"""A suite's results as CSV and as a page."""

from collections.abc import Sequence
from pathlib import Path

from fedfire.core.storage import write_result
from fedfire.report.page import render
from fedfire.report.plots import Plot, Series, bar_plot, line_plot
from fedfire.report.spreadsheet import csv_bytes
from fedfire.suites.figures import is_share
from fedfire.suites.suite import Suite, TableSpec
from fedfire.suites.tables import CellResult, ResultTable, Statistic, tabulate

_LOGARITHMIC_RATIO = 50  # Columns that span more are plotted on a logarithmic axis.


def result_tables(suite: Suite, outcomes: Sequence[CellResult]) -> list[ResultTable]:
    rows = [key for key in varied_keys(outcomes) if key != "seed"] or ["task"]
    specs = suite.tables or [TableSpec(title=suite.title, rows=rows)]
    tables = [tabulate(spec, outcomes) for spec in specs]
    return [table for table in tables if table.rows]


def varied_keys(outcomes: Sequence[CellResult]) -> list[str]:
    return [key for key in _keys(outcomes) if len({outcome.at(key) for outcome in outcomes}) > 1]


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
        failures=[
            (describe(outcome, varied), outcome.failure) for outcome in outcomes if outcome.failure
        ],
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
    results = [outcome.result for outcome in outcomes if outcome.result]
    figure_names = list(dict.fromkeys(name for result in results for name in result.figures))

    def row(outcome: CellResult) -> list[object]:
        figures = outcome.result.figures if outcome.result else {}
        digest = outcome.result.model_sha256 if outcome.result else None
        return [*map(outcome.at, keys), *map(figures.get, figure_names), digest, outcome.failure]

    return csv_bytes([*keys, *figure_names, "model-sha256", "failure"], map(row, outcomes))


def _tables_csv(tables: Sequence[ResultTable]) -> bytes:
    rows = (
        [
            table.spec.title,
            _label(row),
            column,
            statistic.figure,
            statistic.mean,
            statistic.deviation,
            len(statistic.values),
        ]
        for table in tables
        for row, statistics in table.rows.items()
        for column, statistic in zip(table.columns, statistics, strict=True)
    )
    return csv_bytes(["table", "row", "column", "figure", "mean", "deviation", "seeds"], rows)


def _plot(table: ResultTable) -> Plot | None:
    if not table.spec.plot or not table.columns:
        return None
    figure = table.spec.figures[0]
    axis_label = "share of rounds" if figure == "chose-*" else figure
    numbers = [column for column in table.columns if not isinstance(column, str)]
    if table.spec.plot == "lines" and len(numbers) == len(table.columns):
        return _lines(table, numbers, figure, axis_label)
    return _bars(table, figure, axis_label)


def _lines(table: ResultTable, x: Sequence[float], figure: str, axis_label: str) -> Plot:
    series = [
        Series(_label(row), x, _means(statistics), _deviations(statistics))
        for row, statistics in table.rows.items()
    ]
    is_wide = 0 < _LOGARITHMIC_RATIO * min(x) < max(x)
    x_label = table.spec.columns or ""
    return line_plot(series, x_label, axis_label, percent=is_share(figure), log_x=is_wide)


def _bars(table: ResultTable, figure: str, axis_label: str) -> Plot:
    columns = {
        str(column): [statistics[place] for statistics in table.rows.values()]
        for place, column in enumerate(table.columns)
    }
    deviations = {name: _deviations(statistics) for name, statistics in columns.items()}
    is_stacked = figure == "chose-*"
    return bar_plot(
        [_label(row) for row in table.rows],
        {name: _means(statistics) for name, statistics in columns.items()},
        axis_label,
        deviations=None if is_stacked else deviations,
        stacked=is_stacked,
        percent=is_share(figure),
    )


def _means(statistics: Sequence[Statistic]) -> list[float | None]:
    return [statistic.mean for statistic in statistics]


def _deviations(statistics: Sequence[Statistic]) -> list[float]:
    return [statistic.deviation or 0 for statistic in statistics]


def _label(row: Sequence[object]) -> str:
    return ", ".join(map(str, row))
