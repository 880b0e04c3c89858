"""A comparison: the ratio of new to base against size, with a panel for each operation."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from .._comparison import Comparison
from . import style, words
from .lines import DASHES, Line, lines_of
from .shown import apart_by, describe

_MOST_PANELS = 6
_MOST_FIGURES = 4
#: With more cases in a panel, their intervals would be one blot and their symbols must shrink.
_MOST_INTERVALS = 300
_SYMBOLS: dict[str, dict[str, Any]] = {
    "same": {"marker": "o", "color": style.FAINT, "markersize": 3.5},
    "too noisy": {"marker": "o", "color": style.FAINT, "markersize": 5, "markerfacecolor": "white"},
    "faster": {"marker": "v", "color": style.INK, "markersize": 5.5},
    "slower": {"marker": "^", "color": style.ALARM, "markersize": 5.5},
}
#: Neither the colours of the two runs, nor a green that would read as good.
_LINE_COLOURS = (style.FAINT, "#7048c4", "#8c6d31", "#0f7f8f", style.INK)
_PLAIN: dict[str, Any] = {"zorder": 3}
_FAINT: dict[str, Any] = {"markersize": 2, "alpha": 0.35, "rasterized": True, "zorder": 1.5}


def marks(comparison: Comparison) -> list[str]:
    cases, labels = comparison.cases, {"simulated": "SIMULATED", "shared_gpu": "SHARED GPU"}
    return [mark for axis, mark in labels.items() if axis in cases and (cases[axis] == "1").any()]


def _draw_cases(axes: Axes, cases: pd.DataFrame) -> dict[str, Artist]:
    entries: dict[str, Artist] = {}
    crowded = len(cases) > _MOST_INTERVALS
    for verdict, look in _SYMBOLS.items():
        own = cases[cases["verdict"] == verdict]
        if own.empty:
            continue
        # The few that changed among many stay as plain as ever.
        many = crowded and (len(own) > _MOST_INTERVALS / 3 or verdict in ("same", "too noisy"))
        axes.plot(own["x"], own["ratio"], linestyle="", **(look | (_FAINT if many else _PLAIN)))
        if not many:
            known = own[own["ratio_low"] <= own["ratio_high"]]
            low, high = (known[end].clip(1e-9, 1e9) for end in ("ratio_low", "ratio_high"))
            axes.vlines(known["x"], low, high, color=look["color"], linewidth=0.8, alpha=0.7)
        entries[verdict] = Line2D([], [], linestyle="", **look)
    return entries


def _draw_lines(axes: Axes, lines: list[Line], entries: dict[str, Artist]) -> pd.DataFrame:
    """Returns their cases with an `x`, at which those of one size stand side by side."""
    sizes = np.unique(np.concatenate([line.cases["size_bytes"] for line in lines])).astype(float)
    # A logarithmic axis has no place for no bytes, so they stand left of the rest.
    zero = sizes[sizes > 0].min() / 4 if sizes.any() else 1
    places = np.fmax(sizes, zero)
    span = max(np.log2(places[-1] / places[0]), 1)
    step = span / 25 if len(sizes) == 1 else span / len(sizes) / 3 / len(lines)
    placed = []
    for i, line in enumerate(lines):
        x = np.fmax(line.cases["size_bytes"].astype(float), zero)
        placed.append(line.cases.assign(x=x * 2 ** (step * (i - (len(lines) - 1) / 2))))
        medians = placed[-1].groupby("x")["ratio"].median()
        label = line.label + " (median)" * (len(medians) < len(x))
        # The panels share a legend, so a label must look the same in all.
        number = [*entries, label].index(label)
        (entries[label],) = axes.plot(
            medians.index,
            medians,
            color=_LINE_COLOURS[number % len(_LINE_COLOURS)],
            linestyle=DASHES[number % len(DASHES)],
            linewidth=1.4,
            marker="_" if len(medians) == 1 else "",
            markersize=13,
        )
    axes.set_xscale("log", base=2)
    if len(sizes) == 1:
        axes.set_xlim(places[0] / 2 ** (step * len(lines)), places[0] * 2 ** (step * len(lines)))
    style.power_ticks(axes.xaxis, places, lambda x: words.size(x * bool(x > zero or sizes[0])))
    return pd.concat(placed)


def _set_ratio_axis(axes: Axes, cases: pd.DataFrame, allowed: float) -> None:
    least, most = min(cases["ratio"].min(), 1 / allowed), max(cases["ratio"].max(), allowed)
    # One endless interval must not flatten every ratio.
    low = max(np.fmin(cases["ratio_low"].min(), least), least / 2)
    high = min(np.fmax(cases["ratio_high"].max(), most), most * 2)
    margin = 1.02 * (high / low) ** 0.06
    axes.set(yscale="log", ylim=(low / margin, high * margin))
    axes.axhspan(1 / allowed, allowed, color=style.ABSENT, linewidth=0, zorder=0)
    axes.axhline(1, color=style.INK, linewidth=0.8, zorder=1)
    style.log_ticks(axes.yaxis, words.times)
    axes.set(xlabel="size", ylabel="time, new over base")
    axes.grid()


def _chart(comparison: Comparison, tests: list[pd.DataFrame]) -> style.Chart:
    tolerance = comparison.tolerance_percent
    chart = style.chart(
        "comparison",
        f"{words.short(comparison.title, 80)}: above 1× is slower",
        "Each symbol is a case, with its interval where the samples give one."
        + " Crowded cases are drawn small and without intervals."
        * any(len(cases) > _MOST_INTERVALS for cases in tests),
        [],
        3.6 if len(tests) < 3 else 2.6 * -(-len(tests) // 2),
        [f"{mark}: {style.NO_SPEEDS}" for mark in marks(comparison)],
    )
    symbols: dict[str, Artist] = {}
    entries: dict[str, Artist] = {}
    for axes, cases in zip(style.panels(chart.figure, len(tests), 2), tests, strict=True):
        # Pairs are too many for a line each, and an MoE's tokens are its size.
        names = [name for name in comparison.axes if name not in ("src", "dst", "tokens", "dtype")]
        told = ["dtype", *apart_by(cases, ["backend", "dtype", "size_bytes"], names)]
        lines = lines_of([], cases.assign(run=0), told)
        symbols |= _draw_cases(axes, _draw_lines(axes, lines, entries))
        _set_ratio_axis(axes, cases, 1 + (tolerance or 0) / 100)
        first, slower = cases.iloc[0], (cases["verdict"] == "slower").sum()
        name = words.short(f"{first['benchmark']} {describe(first, ['op'])}", 32)
        axes.set_title(f"{name}: {slower:,} of {len(cases):,} slower")
    if tolerance:
        symbols[f"within {tolerance:g}%"] = Patch(color=style.ABSENT)
    style.legend(chart.figure, symbols | entries)
    return chart


def charts(comparison: Comparison) -> style.Charts:
    judged = comparison.cases[comparison.cases["ratio"] > 0]
    tests = [own for _, own in judged.groupby(["benchmark", "op"], sort=False)]
    # The operations that lost most come first.
    tests.sort(key=lambda own: -own["ratio"].where(own["verdict"] == "slower", 0).max())
    most = _MOST_PANELS * _MOST_FIGURES
    for first in range(0, min(len(tests), most), _MOST_PANELS):
        yield _chart(comparison, tests[first : first + _MOST_PANELS])
    if len(tests) > most:
        yield f"The ratios of {most} of {len(tests)} operations are shown, the worst first."
