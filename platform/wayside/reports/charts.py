"""The charts of reports, as SVG in which text stays text."""

import io
import math
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from itertools import combinations, cycle
from typing import Any, ParamSpec

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from wayside.cli.terminal import printable
from wayside.judging.pareto import Point, undominated
from wayside.judging.statistics import Estimate
from wayside.reports.history import Curve, History, Stage

INK, MUTED, LINE, BAND = "#1b2430", "#5d6877", "#dde2e8", "#eef2f7"
COLOURS = "#1660c4", "#e08a1e", "#1a9a6c", "#c8372d", "#8a63c9", "#49a9cf", "#8c6a4f", "#d46fa8", "#7d8896"
MARKERS = "osD^vP<X>"
WIDTH = 11.0
"""In inches, which a page stretches to its own width."""
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "wayside",
    "text.parse_math": False,
    "font.size": 9.5,
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.wspace": 0.05,
    "figure.constrained_layout.hspace": 0.07,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#aab2bd",
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.formatter.useoffset": False,
    "grid.color": LINE,
    "legend.frameon": False,
    "text.color": INK,
    **dict.fromkeys(["axes.labelcolor", "xtick.color", "ytick.color"], MUTED),
}
SMALL_CURVES = {
    "episode/agents": "Agents in an episode",
    "learning/entropy": "Entropy of the choices",
    "speed/decisions_per_second": "Decisions per second",
}
SMOOTH_POINTS = 100
FLAG_ROWS = 5

Arguments = ParamSpec("Arguments")


def as_svg(draw: Callable[Arguments, Figure]) -> Callable[Arguments, Markup]:
    """Whatever the user's own settings for Matplotlib."""

    @wraps(draw)
    def chart(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Markup:
        text = io.StringIO()
        with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
            # The browser draws the letters, with fonts of its own.
            warnings.filterwarnings("ignore", "Glyph .* missing")
            metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
            draw(*arguments, **keywords).savefig(text, format="svg", metadata=metadata)
        # Within HTML, it needs no prologue, no namespaces and no size of its own.
        start = re.search(r'<svg [^>]*(viewBox="[^"]*")[^>]*>', text.getvalue())
        assert start
        return Markup(f'<svg class="chart" role="img" {start[1]}>{text.getvalue()[start.end() :]}')

    return chart


@as_svg
def learning_chart(history: History) -> Figure:
    figure, curves = Figure((WIDTH, 5.8)), history.curves
    upper, lower = figure.subfigures(2, 1, squeeze=False, height_ratios=[3.8, 2]).flat
    training, validation = upper.subplots(1, 2, width_ratios=[3, 2])
    small = lower.subplots(1, len(SMALL_CURVES))
    titled = {"episode/score": "Score in training", **SMALL_CURVES}
    for axes, (tag, title) in zip([training, *small], titled.items(), strict=True):
        axes.set_title(title)
        if tag in curves:
            _plot_smoothed(axes, curves[tag])
    _plant_flags(training, history.stages)
    small[-1].yaxis.set_major_formatter(_tick)

    validation.set_title("Score in validation")
    if "validation/score" in curves:
        validation.plot(
            *curves["validation/score"], "o-", color=COLOURS[0], markersize=4, label="policy", clip_on=False
        )
        if "validation/best_baseline" in curves:
            best = curves["validation/best_baseline"].values[-1]
            validation.axhline(best, color=COLOURS[1], linestyle="--", label="best baseline")
        validation.margins(y=0.2)
        validation.legend(loc="lower right", ncols=2)
    for axes in (training, validation, *small):
        if not axes.lines:
            axes.text(0.5, 0.5, "none yet", color=MUTED, ha="center", transform=axes.transAxes)
            axes.set_yticks([])
        for stage in history.stages[1::2]:
            axes.axvspan(stage.begin, stage.end, color=BAND, linewidth=0, zorder=0)
        axes.set(xlim=(0, max(history.decisions, 1)), xlabel="decisions")
        axes.xaxis.set_major_formatter(_tick)
    return figure


@as_svg
def scaling_chart(sizes: Sequence[tuple[str, str]], scores: Mapping[str, Sequence[Estimate]]) -> Figure:
    """`scores` has, for each policy, one estimate for each of `sizes`. The first policy stands out."""
    figure = Figure((WIDTH, 4))
    axes, handles = figure.subplots(), []
    shifts = (np.arange(len(scores)) - (len(scores) - 1) / 2) * min(0.04, 0.4 / len(scores))
    for index, (estimates, colour, marker) in enumerate(zip(scores.values(), cycle(COLOURS), cycle(MARKERS))):
        places, weight = np.arange(len(sizes)) + shifts[index], 1 if index else 2
        common: dict[str, Any] = {"color": colour, "zorder": 2 + weight}
        handles += axes.plot(places, [e.value for e in estimates], marker=marker, linewidth=1.1 * weight, **common)
        axes.vlines(places, *np.transpose([e.interval or (e.value, e.value) for e in estimates]), alpha=0.45, **common)
    axes.set_xticks(range(len(sizes)), ["\n".join(map(_label, size)) for size in sizes])
    axes.set(xlim=(-0.5, len(sizes) - 0.5), ylabel="score")
    _add_legend(figure, handles, [*scores])
    return figure


@as_svg
def penalty_chart(policies: Sequence[str], parts: Sequence[str], panels: Mapping[str, np.ndarray]) -> Figure:
    """Each panel has its values by policy and part."""
    columns = min(len(panels), 2)
    rows = math.ceil(len(panels) / columns)
    figure = Figure((WIDTH, 0.5 + rows * (0.75 + 0.25 * len(policies))))
    for place, (title, values) in enumerate(panels.items(), start=1):
        axes, starts = figure.add_subplot(rows, columns, place), values.cumsum(axis=1) - values
        bars = [
            axes.barh(range(len(policies)), values[:, part], 0.7, starts[:, part], color=colour)
            for part, colour in zip(range(len(parts)), cycle(COLOURS))
        ]
        axes.bar_label(bars[-1], [_three_digits(total) for total in values.sum(axis=1)], padding=4, color=MUTED)
        axes.set_yticks(range(len(policies)), map(_label, policies), color=INK)
        axes.set(title=_label(title, 56), xlim=(0, 1.2 * values.sum(axis=1).max() or 1))
        axes.tick_params(axis="y", length=0)
        axes.locator_params(axis="x", nbins=5)
        axes.xaxis.set_major_formatter(_tick)
        axes.invert_yaxis()
        axes.grid(False)
    _add_legend(figure, bars, parts)
    return figure


@as_svg
def front_chart(points: Sequence[Point], marks: Mapping[str, Mapping[str, float]]) -> Figure:
    """A panel for each pair of objectives. `marks` are further outcomes to show, by label."""
    names = [*points[0].objectives]
    outcomes = np.array([[*point.objectives.values()] for point in points])
    on_front, pure = np.array([point.on_front for point in points]), [c for _, c in zip(names, cycle(COLOURS))]
    mixed = (np.array([[*point.weights.values()] for point in points]) @ [to_rgb(colour) for colour in pure]).clip(0, 1)
    pairs = [*combinations(range(len(names)), 2)]
    columns, rows = min(len(pairs), 3), math.ceil(len(pairs) / 3)
    figure = Figure((WIDTH, 0.8 + 3.4 * rows))
    for place, pair in enumerate(pairs, start=1):
        axes, seen = figure.add_subplot(rows, columns, place), outcomes[:, pair]
        axes.plot(*np.unique(seen[undominated(seen)], axis=0).T, color="#aab2bd", linewidth=1, zorder=1)
        x, y = seen.T
        axes.scatter(x[~on_front], y[~on_front], s=34, facecolors="white", edgecolors=mixed[~on_front], linewidths=1.3)
        axes.scatter(x[on_front], y[on_front], s=58, c=mixed[on_front], edgecolors="white", linewidths=0.6, zorder=3)
        others = [
            axes.plot(*(mark[names[index]] for index in pair), marker, color=INK, fillstyle="none", ms=11, zorder=4)[0]
            for mark, marker in zip(marks.values(), cycle("Ds"))
        ]
        axes.set(xlabel=_label(names[pair[0]]), ylabel=_label(names[pair[1]]))
        axes.locator_params(nbins=5)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(_tick)
        axes.grid(True, axis="both")
    dots = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in pure]
    dots.append(Line2D([], [], marker="o", linestyle="", color=MUTED, fillstyle="none"))
    _add_legend(figure, dots + others, [*(f"weight on {name}" for name in names), "not on the front", *marks])
    return figure


def _plot_smoothed(axes: Axes, curve: Curve) -> None:
    """A long curve is drawn faintly, under the means of its stretches."""
    if len(curve.values) > 2 * SMOOTH_POINTS:
        axes.plot(*curve, color=COLOURS[0], alpha=0.25, linewidth=0.7)
        curve = Curve(*(np.array([part.mean() for part in np.array_split(own, SMOOTH_POINTS)]) for own in curve))
    axes.plot(*curve, color=COLOURS[0], linewidth=1.5, marker="o" if len(curve.values) == 1 else "")


def _plant_flags(axes: Axes, stages: Sequence[Stage]) -> None:
    """Below the curve, each a step above the last, so that those of short stages do not collide."""
    rows = min(len(stages), FLAG_ROWS)
    bottom, top = axes.get_ylim()
    axes.set_ylim(bottom - 0.085 * rows * (top - bottom), top)
    for index, stage in enumerate(stages):
        text = f"{stage.number} {_label(stage.name, 24)}" if len(stages) <= 2 * FLAG_ROWS else str(stage.number)
        height, is_late = (0.02 + 0.08 * (index % rows)) / (1 + 0.085 * rows), stage.begin > 0.85 * stages[-1].end
        axes.vlines(stage.begin, height, 1, color=MUTED, linewidth=0.6, transform=axes.get_xaxis_transform())
        side: dict[str, Any] = {"xytext": (-3 if is_late else 3, 0), "ha": "right" if is_late else "left"}
        place = stage.begin, height
        axes.annotate(text, place, xycoords=axes.get_xaxis_transform(), textcoords="offset points", va="bottom", **side)


def _add_legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str]) -> None:
    columns = math.ceil(len(labels) / math.ceil(len(labels) / 6))
    legend = figure.legend(handles, ["x"] * len(labels), loc="outside upper left", ncols=columns, borderpad=0.8)
    # Set afterwards, since a legend drops a label that starts with an underscore.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(_label(label))


def _label(text: str, most: int = 28) -> str:
    text = printable(text)
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-most // 2 :]}"


def _tick(value: float, _: float) -> str:
    return EngFormatter(sep="").format_eng(value) if abs(value) >= 1000 else f"{value:g}"


def _three_digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else np.format_float_positional(value, 3, fractional=False, trim="-")
