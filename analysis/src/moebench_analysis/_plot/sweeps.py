"""Latency and bandwidth against size, with all runs and back ends of an operation in one figure."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from . import style, words
from .bars import Bar, draw_bars, height_for
from .lines import TIMES, Line, lines_of, look_of, points_of, with_links
from .shown import Shown, axes_of, describe, gather, sound, varying, where

_MOST_FIGURES = 24
_RATES = ["algbw_GBs", "busbw_GBs", "limit_percent"]
_EXPECTED_LOOK: dict[str, Any] = {"color": style.INK, "linewidth": 0.7, "marker": "_", "ms": 3}


def _is_sweep(benchmark: str, op: str) -> bool:
    """Whether no other kind of figure is about these cases. A new benchmark gets a sweep."""
    return benchmark not in ("async", "health", "layer", "node", "primitives") and op != "pattern"


def draw_line(
    axes: Axes, points: pd.DataFrame, columns: Sequence[str], look: dict[str, Any]
) -> Line2D:
    """`columns` are the value, the ends of its interval and, if there is one, its limit."""
    x = points.index.to_numpy(float)
    value, low, high, *limits = (points[column].to_numpy(float) for column in columns)
    axes.fill_between(x, low, high, color=look["color"], alpha=0.16, linewidth=0)
    known = low <= high
    axes.vlines(x[known], low[known], high[known], color=look["color"], linewidth=0.8)
    for limit in limits:
        axes.plot(x, limit, ":", color=style.INK, linewidth=1.1, marker="_" if len(x) == 1 else "")
    return axes.plot(x, value, linewidth=1.5, markersize=3.8, **look)[0]


def _set_axes(left: Axes, right: Axes, cases: pd.DataFrame, x: str, rate: str) -> None:
    for axes in (left, right):
        axes.set_xscale("log", base=2)
        axes.set_xlabel("tokens per rank" if x == "tokens" else "size")
        style.power_ticks(axes.xaxis, cases[x], words.number if x == "tokens" else words.size)
        axes.grid()
    left.set(yscale="log", ylabel="latency")
    right.set_ylabel(f"{'bus' if rate == 'busbw_GBs' else 'algorithm'} bandwidth (GB/s)")
    # The limit of a small size is far from any result, and would flatten them all.
    lowest = np.fmin(cases["median_us"].min() / 8, cases["floor_us"].max() / 1.5)
    lowest = np.fmin(lowest, cases["expected_us"].min() / 1.5)
    left.set_ylim(bottom=max(left.get_ylim()[0], lowest))
    peak, limit = cases[rate].max(), (100 * cases[rate] / cases["limit_percent"]).min()
    highest = max(4 * peak, 1.2 * limit if limit < 10 * peak else 0)
    expected = cases[rate] * cases["median_us"] / cases["expected_us"].replace(0, np.nan)
    highest = np.fmax(highest, 1.1 * expected.max())
    right.set_ylim(0, min(right.get_ylim()[1], highest) if peak > 0 else 1)
    if limit > right.get_ylim()[1]:
        note = f"the limit is above: {words.number(limit)} GB/s or more"
        right.set_title(note, loc="right", color=style.FAINT, size=8)
    style.log_ticks(left.yaxis, words.time)
    style.label_ticks(right.yaxis, words.number)


def _sweep(runs: Sequence[Shown], cases: pd.DataFrame, name: str) -> style.Chart | None:
    moe = cases["benchmark"].iloc[0] == "moe"
    x = "tokens" if moe and pd.api.types.is_integer_dtype(cases["tokens"]) else "size_bytes"
    names = [n for n in (*axes_of(runs), "link") if n not in ("src", "dst", "case_id", x)]
    # A million pairs are copied below, so only the columns that will be used go along.
    used = ["run", "backend", "size_bytes", "samples", x, *TIMES, *_RATES, *varying(cases, names)]
    good = sound(cases[["status", *dict.fromkeys(used)]])
    sized = where(good, good[x] > 0)
    if good.empty or (moe and sized[x].nunique() < 2):
        return None
    differ = varying(good, names)
    common = [n for n in ("dtype", "redop", "ranks", "nodes") if n not in differ]
    title = f"{name}: {describe(cases.loc[good.index[0]], common)}".rstrip(": ")
    own_runs = [runs[i] for i in cases["run"].unique()]
    if sized[x].nunique() < 2:
        return _one_size(
            own_runs, name, title, lines_of(runs, sized if len(sized) else good, names)
        )

    rate = "busbw_GBs" if sized["busbw_GBs"].notna().any() else "algbw_GBs"
    chart = style.chart(name, title, "Medians with their 95% intervals.", own_runs, 3.5)
    left, right = style.panels(chart.figure, 2, 2)
    entries: dict[str, Artist] = {}
    needed = dict.fromkeys(["run", "backend", x, rate, *TIMES, *differ])
    lines = lines_of(runs, sized[list(needed)], differ)
    merged = False
    for line in lines:
        points, look = points_of(line.cases, x, rate), look_of(line, lines)
        drawn = draw_line(left, points, ["median_us", "low", "high", "floor_us"], look)
        draw_line(right, points, ["rate", "rate_low", "rate_high", "rate_limit"], look)
        if points["expected_us"].notna().any():
            for axes, column in ((left, "expected_us"), (right, "rate_expected")):
                axes.plot(points[column].dropna(), **_EXPECTED_LOOK)
        count = points["merged"].max()
        entries[line.label + (f" (median of {count:,})" if count > 1 else "")] = drawn
        merged = merged or count > 1
    if merged:
        chart.caption += " Where a line is the median of several cases, its band spans them all."
    if sized["samples"].max() < 6:
        chart.caption += " Fewer than 6 samples give no interval."
    if sized["expected_us"].notna().any():
        entries["expected"] = Line2D([], [], **_EXPECTED_LOOK)
        chart.caption += " The thin line is what such hardware normally gives."
    if sized["floor_us"].notna().any():
        entries["limit"] = Line2D([], [], linestyle=":", color=style.INK)
        chart.caption += " The limit is the least time that the memory or the link allows."
    else:
        chart.caption += " No limit is known for these cases."
    wrong = cases[(cases["status"] == "wrong") & (cases["median_us"] > 0) & (cases[x] > 0)]
    if len(wrong):
        for axes, column in ((left, "median_us"), (right, rate)):
            (entries["wrong data"],) = axes.plot(wrong[x], wrong[column], "x", color=style.ALARM)
    if unfinished := (cases["status"] == "incomplete").sum():
        chart.caption += f" Left out: {words.counted(unfinished, 'incomplete case')}."

    _set_axes(left, right, sized, x, rate)
    style.legend(chart.figure, entries)
    return chart


def _one_size(runs: Sequence[Shown], name: str, title: str, lines: list[Line]) -> style.Chart:
    bars = []
    for label, backend, _, own, run, _ in lines:
        point = points_of(own.assign(x=0), "x", "algbw_GBs").iloc[0]
        label += f" (median of {len(own):,})" if len(own) > 1 else ""
        value, low, high, limit = point[["median_us", "low", "high", "floor_us"]]
        bars.append(Bar(label, backend, value, low, high, limit=limit, run=run))
    size = describe(lines[0].cases.iloc[0], ["size_bytes"])
    caption = "Medians with their 95% intervals, or with the range of several cases."
    if any(bar.limit > 0 for bar in bars):
        caption += " A diamond marks the limit."
    chart = style.chart(name, f"{title}, {size}".rstrip(", "), caption, runs, height_for(len(bars)))
    axes = chart.figure.add_subplot(xlabel="latency")
    draw_bars(axes, bars)
    return chart


def charts(runs: Sequence[Shown]) -> style.Charts:
    keys = dict.fromkeys(key for shown in runs for key in shown.tests if _is_sweep(*key))
    tests = {
        key: gather(with_links(shown, shown.cases(*key)) for shown in runs if key in shown.tests)
        for key in keys
    }
    # Types and reductions get figures of their own while that does not make too many.
    for split in (["dtype", "redop"], ["dtype"], []):
        apart = {key: varying(cases, split, ["run"]) for key, cases in tests.items()}
        count = sum(len(tests[key][by].drop_duplicates()) if by else 1 for key, by in apart.items())
        if count <= _MOST_FIGURES:
            break
    for key, cases in tests.items():
        by = apart[key]
        for own in [own for _, own in cases.groupby(by, sort=False)] if by else [cases]:
            if chart := _sweep(runs, own, words.short(" ".join(key))):
                chart.name += " " + describe(own.iloc[0], by)
                yield chart
