"""Plots of one narrow width, so that they are legible on a phone and stand side by side on a desk.

Series differ in dashes, markers or hatching as well as in colour.
"""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from typing import TypeAlias

import numpy as np
from markupsafe import Markup
from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, PercentFormatter

from fedfire.core.formatting import visible
from fedfire.report.page import data_address

Legend: TypeAlias = list[tuple[str, Artist]]

_COLOURS = ("#0b63a8", "#d4560a", "#00866b", "#a2479b", "#9a7400", "#3fa0d8", "#30363d")
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "os^Dv"
_HATCHES = ("", "////", "....", "\\\\\\\\", "xxxx", "----")
_INK = "#30363d"
_FAINT = "#e3e6ea"
_WIDTH = 4.6  # In inches, as are the heights.
_HEIGHT = 2.9
_LEGEND_LINE_HEIGHT = 0.22
_LEGEND_CHARACTERS = 48  # In that width.
_MAX_MARKERS = 20
_STYLE = {
    "font.size": 11,
    "font.family": "DejaVu Sans",
    "text.parse_math": False,
    "svg.fonttype": "none",  # The browser has more glyphs than Matplotlib.
    "svg.hashsalt": "fedfire",
    "axes.axisbelow": True,
    "axes.edgecolor": "#8b949e",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": _FAINT,
    "hatch.linewidth": 0.7,
    "legend.frameon": False,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], _INK),
}


@dataclass(frozen=True)
class Series:
    """One line of a plot. None in ``y`` leaves a gap."""

    name: str
    x: Sequence[float]
    y: Sequence[float | None]
    deviations: Sequence[float] | None = None


@dataclass(frozen=True)
class Plot:
    """A finished plot. A template embeds it as ``{{ plot }}``."""

    svg: bytes
    description: str

    def __html__(self) -> str:
        address = data_address("image/svg+xml", self.svg)
        return Markup('<img class="plot" src="{}" alt="{}">').format(address, self.description)


def line_plot(
    series: Sequence[Series],
    x_label: str,
    y_label: str,
    *,
    percent: bool = False,
    log_x: bool = False,
    log_y: bool = False,
    from_zero: bool = False,
    marks: Mapping[str, Sequence[float]] | None = None,
) -> Plot:
    """``marks`` names vertical lines. With ``percent``, a ``y`` of 1 reads 100%."""
    with _axes(_HEIGHT) as axes:
        legend = _draw_lines(axes, series) + _draw_marks(axes, marks or {})
        axes.set(xlabel=visible(x_label), ylabel=visible(y_label))
        axes.grid(axis="y")
        if all(float(x).is_integer() for line in series for x in line.x):
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        if log_x:
            axes.set_xscale("log")
            _label_logarithmically(axes.xaxis)
        if log_y:
            axes.set_yscale("log")
            _label_logarithmically(axes.yaxis)
        if from_zero:
            axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
        if percent:
            axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
            axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        return _finished(axes, legend, f"{y_label} by {x_label.lower()}")


def bar_plot(
    labels: Sequence[str],
    values: Mapping[str, Sequence[float | None]],
    value_label: str,
    *,
    deviations: Mapping[str, Sequence[float]] | None = None,
    stacked: bool = False,
    percent: bool = False,
) -> Plot:
    """Horizontal bars. ``values`` has, for each series, a value for each of ``labels``."""
    wrapped = [textwrap.fill(visible(label), 18, max_lines=2, placeholder="…") for label in labels]
    bars_in_a_row = 1 if stacked else len(values)
    row_height = 0.17 * bars_in_a_row + 0.14
    if any("\n" in label for label in wrapped):
        row_height = max(row_height, 0.42)

    with _axes(0.7 + row_height * len(labels)) as axes:
        legend = _draw_bars(axes, len(labels), values, deviations or {}, stacked=stacked)
        axes.set_yticks(np.arange(len(labels)), wrapped)
        axes.tick_params(axis="y", length=0)
        axes.set(xlabel=visible(value_label), ylim=(len(labels) - 0.4, -0.6))
        axes.grid(axis="x")
        is_whole = all(isinstance(value, int) for series in values.values() for value in series)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=is_whole, steps=[1, 2, 2.5, 5, 10]))
        if percent:
            axes.xaxis.set_major_formatter(PercentFormatter(1))
        return _finished(axes, legend, f"{value_label}, as bars")


def _draw_lines(axes: Axes, series: Sequence[Series]) -> Legend:
    legend: Legend = []
    looks = zip(series, cycle(_COLOURS), cycle(_DASHES), cycle(_MARKERS))
    for line, colour, dashes, marker in looks:
        y = np.array(line.y, float)
        spacing = max(1, math.ceil(len(line.x) / _MAX_MARKERS))
        (drawn,) = axes.plot(line.x, y, c=colour, ls=dashes, marker=marker, ms=4, markevery=spacing)
        if line.name:
            legend.append((line.name, drawn))
        if line.deviations is not None:
            spread = np.array(line.deviations, float)
            axes.fill_between(line.x, y - spread, y + spread, color=colour, alpha=0.15, lw=0)
    return legend


def _draw_marks(axes: Axes, marks: Mapping[str, Sequence[float]]) -> Legend:
    legend: Legend = []
    for (name, places), dashes in zip(marks.items(), cycle((":", "-", "--"))):
        drawn = [axes.axvline(x, c=_INK, ls=dashes, lw=1, zorder=1) for x in places]
        if drawn:
            legend.append((name, drawn[0]))
    return legend


def _label_logarithmically(axis: Axis) -> None:
    """With plain numbers, and the more of them the less the axis spans."""
    axis.set_major_formatter("{x:g}")
    low, high = axis.get_view_interval()
    ratio = high / low
    if 5 < ratio < 300:
        axis.set_major_locator(LogLocator(subs=[1, 2, 5] if ratio < 50 else [1, 3]))
    axis.set_minor_formatter("{x:g}" if ratio <= 5 else "")


def _draw_bars(
    axes: Axes,
    rows: int,
    values: Mapping[str, Sequence[float | None]],
    deviations: Mapping[str, Sequence[float]],
    *,
    stacked: bool,
) -> Legend:
    bars_in_a_row = 1 if stacked else len(values)
    thickness = 0.76 / bars_in_a_row
    left = np.zeros(rows)
    legend: Legend = []
    for number, (name, colour, hatch) in enumerate(zip(values, cycle(_COLOURS), cycle(_HATCHES))):
        widths = np.nan_to_num(np.array(values[name], float))
        offset = (number % bars_in_a_row - (bars_in_a_row - 1) / 2) * thickness
        drawn = axes.barh(
            np.arange(rows) + offset,
            widths,
            thickness,
            left,
            xerr=deviations.get(name),
            color=colour,
            hatch=hatch,
            edgecolor="white",
            error_kw={"ecolor": _INK, "elinewidth": 1, "capsize": 2},
        )
        if stacked:
            left = left + widths
        if drawn and len(values) > 1:
            legend.append((name, drawn[0]))
    return legend


@contextmanager
def _axes(height: float) -> Iterator[Axes]:
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield Figure((_WIDTH, height), layout="constrained").subplots()


def _finished(axes: Axes, legend: Legend, description: str) -> Plot:
    figure = axes.figure
    assert isinstance(figure, Figure)
    if legend:
        _add_legend(figure, legend)

    out = io.BytesIO()
    figure.savefig(out, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    # No common font is wider than DejaVu, for which the room was measured.
    svg = out.getvalue().replace(b"'DejaVu Sans'", b"system-ui, sans-serif")
    return Plot(svg, visible(description))


def _add_legend(figure: Figure, legend: Legend) -> None:
    """Below the axes, in a figure that grows to hold it."""
    names = [
        textwrap.fill(visible(name), _LEGEND_CHARACTERS - 8, max_lines=3) for name, _ in legend
    ]
    columns = max(1, _LEGEND_CHARACTERS // (max(map(len, names)) + 6))
    lines = math.ceil(len(names) / columns) + sum(name.count("\n") for name in names)
    figure.set_figheight(figure.get_figheight() + _LEGEND_LINE_HEIGHT * lines + 0.1)
    handles = [handle for _, handle in legend]
    figure.legend(handles, names, loc="outside lower center", ncols=columns, columnspacing=1)
