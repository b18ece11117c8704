"""Plots of one narrow width, so that they are legible on a phone and stand side by side on a desk.

Series differ in dashes, markers or hatching as well as in colour.
"""

import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from markupsafe import Markup
from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, PercentFormatter

from fedfire.core.formatting import visible
from fedfire.report.page import data_address

_COLOURS = ("#0b63a8", "#d4560a", "#00866b", "#a2479b", "#9a7400", "#3fa0d8", "#30363d")
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "os^Dv"
_HATCHES = ("", "////", "....", "\\\\\\\\", "xxxx", "----")
_INK, _FAINT = "#30363d", "#e3e6ea"
_WIDTH, _HEIGHT, _LINE = 4.6, 2.9, 0.22  # Inches.
_CHARACTERS = 48  # Of a legend, in that width.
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
    """None in ``y`` leaves a gap."""

    name: str
    x: Sequence[float]
    y: Sequence[float | None]
    deviations: Sequence[float] | None = None


@dataclass(frozen=True)
class Plot:
    """A template embeds it as ``{{ plot }}``."""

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
        legend: list[tuple[str, Artist]] = []
        looks = zip(series, cycle(_COLOURS), cycle(_DASHES), cycle(_MARKERS))
        for one, colour, dashes, marker in looks:
            y, every = np.array(one.y, float), -(-len(one.x) // _MAX_MARKERS) or 1
            (line,) = axes.plot(one.x, y, c=colour, ls=dashes, marker=marker, ms=4, markevery=every)
            legend += [(one.name, line)] * bool(one.name)
            if one.deviations is not None:
                spread = np.array(one.deviations, float)
                axes.fill_between(one.x, y - spread, y + spread, color=colour, alpha=0.15, lw=0)
        for (name, places), dashes in zip((marks or {}).items(), cycle((":", "-", "--"))):
            lines = [axes.axvline(x, c=_INK, ls=dashes, lw=1, zorder=1) for x in places]
            legend += [(name, line) for line in lines[:1]]
        axes.set(xlabel=visible(x_label), ylabel=visible(y_label))
        axes.grid(axis="y")
        if all(float(x).is_integer() for one in series for x in one.x):
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        for axis, scale, is_log in ((axes.xaxis, "xscale", log_x), (axes.yaxis, "yscale", log_y)):
            if is_log:
                axes.set(**{scale: "log"})
                axis.set_major_formatter("{x:g}")
                ratio = np.divide(*axis.get_view_interval()[::-1])
                if 5 < ratio < 300:
                    axis.set_major_locator(LogLocator(subs=[1, 2, 5] if ratio < 50 else [1, 3]))
                axis.set_minor_formatter("{x:g}" if ratio <= 5 else "")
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
    bars = 1 if stacked else len(values)
    wrapped = [textwrap.fill(visible(label), 18, max_lines=2, placeholder="…") for label in labels]
    row = max(0.17 * bars + 0.14, 0.42 * any("\n" in label for label in wrapped))
    with _axes(0.7 + row * len(labels)) as axes:
        legend: list[tuple[str, Artist]] = []
        rows, left, thickness = np.arange(len(labels)), np.zeros(len(labels)), 0.76 / bars
        for n, (name, colour, hatch) in enumerate(zip(values, cycle(_COLOURS), cycle(_HATCHES))):
            widths = np.nan_to_num(np.array(values[name], float))
            drawn = axes.barh(
                rows + (n % bars - (bars - 1) / 2) * thickness,
                widths,
                thickness,
                left,
                xerr=(deviations or {}).get(name),
                color=colour,
                hatch=hatch,
                edgecolor="white",
                error_kw={"ecolor": _INK, "elinewidth": 1, "capsize": 2},
            )
            left = left + widths * stacked
            legend += [(name, bar) for bar in drawn[:1] if len(values) > 1]
        axes.set_yticks(rows, wrapped)
        axes.tick_params(axis="y", length=0)
        axes.set(xlabel=visible(value_label), ylim=(len(labels) - 0.4, -0.6))
        axes.grid(axis="x")
        whole = all(isinstance(value, int) for each in values.values() for value in each)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=whole, steps=[1, 2, 2.5, 5, 10]))
        if percent:
            axes.xaxis.set_major_formatter(PercentFormatter(1))
        return _finished(axes, legend, f"{value_label}, as bars")


@contextmanager
def _axes(height: float) -> Iterator[Axes]:
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield Figure((_WIDTH, height), layout="constrained").subplots()


def _finished(axes: Axes, legend: Sequence[tuple[str, Artist]], description: str) -> Plot:
    figure, out = axes.figure, io.BytesIO()
    assert isinstance(figure, Figure)
    if legend:
        names = [textwrap.fill(visible(name), _CHARACTERS - 8, max_lines=3) for name, _ in legend]
        columns = max(1, _CHARACTERS // (max(map(len, names)) + 6))
        lines = -(-len(names) // columns) + sum(name.count("\n") for name in names)
        figure.set_figheight(figure.get_figheight() + _LINE * lines + 0.1)
        handles = [handle for _, handle in legend]
        figure.legend(handles, names, loc="outside lower center", ncols=columns, columnspacing=1)
    figure.savefig(out, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    # No common font is wider than DejaVu, for which the room was measured.
    svg = out.getvalue().replace(b"'DejaVu Sans'", b"system-ui, sans-serif")
    return Plot(svg, visible(description))
