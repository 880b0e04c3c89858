"""The checks of each node by itself: its parts side by side, and their burn-in."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from . import dots, hosts, style, words
from .matrix import name_ticks
from .shown import Shown

_KINDS = {"host": "processors and memory", "gpu": "GPUs"}
#: Each test's title, and the findings that are about it.
_TESTS = {
    "product": ("matrix products", ("slow_compute", "throttled")),
    "memory": ("copies in memory", ("slow_memory",)),
    "to_gpu": ("copies from the host", ("slow_copy",)),
    "from_gpu": ("copies to the host", ("slow_copy",)),
}
_MOST_FIGURES = 12
_MOST_LABELS = 6


def _tests(shown: Shown) -> pd.DataFrame:
    """With `rate` and `nominal` in bytes or operations a second, and `found` for a finding."""
    cases = shown.cases("node", *_TESTS)
    if cases.empty or not {"node", "part"} <= set(cases):
        return cases.iloc[:0]
    cases = cases.assign(
        name=cases["node"] + " " + cases["part"],
        work=shown.run.fact("work"),
        nominal=shown.run.fact("nominal_rate"),
    )
    cases["rate"] = 1e6 * cases["work"] / cases["median_us"]
    cases["found"] = False
    for finding in [] if shown.run.findings is None else shown.run.findings.to_dict("records"):
        if ops := [op for op, (_, kinds) in _TESTS.items() if finding["kind"] in kinds]:
            own = cases[cases["op"].isin(ops) & (cases["name"] == finding["subject"])]
            # Of a part's two ways of copying, the finding's rate tells which it is about.
            off = (own["rate"] / 1e9 - finding["measured_GBs"]).abs().fillna(0)
            cases.loc[off.index[off <= off.min() + 1e-5], "found"] = True
    return cases[cases["rate"].between(0, np.inf, inclusive="neither")]


def _unit(cases: pd.DataFrame) -> tuple[float, str]:
    if cases["op"].iloc[0] != "product":
        return 1e9, "GB/s"
    return (1e12, "TFLOPS") if cases["rate"].max() >= 1e12 else (1e9, "GFLOPS")


def _by_test(cases: pd.DataFrame) -> dict[str, pd.DataFrame]:
    own = {title: cases[cases["op"] == op] for op, (title, _) in _TESTS.items()}
    return {title: part for title, part in own.items() if len(part)}


def _draw_rates(axes: Axes, cases: pd.DataFrame, rows: int, by_part: bool) -> dict[str, Artist]:
    scale, unit = _unit(cases)
    rates, nominal = cases["rate"] / scale, cases["nominal"] / scale
    wrong = cases["status"] == "wrong"
    looks = {
        "no finding": (~cases["found"] & ~wrong, "o", dots.DOT, dots.dot_size(rows)),
        "a finding": (cases["found"] & ~wrong, "s", style.ALARM, 5),
        "wrong result": (wrong, "X", style.ALARM, 7),
    }
    entries: dict[str, Artist] = {}
    for label, (chosen, marker, colour, size) in looks.items():
        if chosen.any():
            (entries[label],) = axes.plot(
                rates[chosen], cases["row"][chosen], marker, color=colour, markersize=size, mew=0
            )
    if len(cases) > 1:
        entries["median"] = axes.axvline(rates.median(), color=style.FAINT, linewidth=0.8, zorder=1)
    for rate in nominal.dropna().unique():
        entries["the maker's figure"] = axes.axvline(rate, color=style.INK, linestyle=":")
    dots.set_axes(axes, rows, np.fmax(rates, nominal), unit)
    named = cases[(cases["found"] | wrong) & (not by_part)].sort_values("rate")
    for _, case in named.drop_duplicates("row").head(_MOST_LABELS).iterrows():
        left = case["rate"] / scale > 0.5 * axes.get_xlim()[1]
        text, side = f"  {words.short(case['name'], 24)}  ", "right" if left else "left"
        place = (case["rate"] / scale, case["row"])
        axes.annotate(text, place, ha=side, va="center", size=7, color=style.ALARM, in_layout=False)
    return entries


def _side_by_side(shown: Shown, cases: pd.DataFrame, kind: str) -> style.Chart:
    by_part = cases["name"].nunique() <= dots.MOST_NAMED_ROWS
    key = "name" if by_part else "node"
    names = hosts.in_order(cases[key])
    cases = cases.assign(row=pd.Index(names).get_indexer(pd.Index(cases[key])))
    colours = hosts.verdict_colours(shown, cases.groupby("row")["node"].first())
    chart = style.chart(
        shown.titled(f"node {kind}"),
        shown.titled(f"each node by itself: {kind}"),
        "A dot is the median rate of one part." + hosts.colour_note(colours),
        [shown],
        dots.height_for(len(names)),
    )
    tests = _by_test(cases)
    grid = chart.figure.subplots(1, len(tests), sharey=True, squeeze=False)[0]
    entries: dict[str, Artist] = {}
    for axes, (title, own) in zip(grid, tests.items(), strict=True):
        entries |= _draw_rates(axes, own, len(names), by_part)
        axes.set_title(title)
    name_ticks(grid[0].yaxis, names, dots.MOST_NAMED_ROWS, 32, colours)
    style.legend(chart.figure, entries)
    return chart


def _draw_burn_in(
    axes: Axes, cases: pd.DataFrame, stretches: pd.DataFrame, named: list[str]
) -> dict[str, Artist]:
    scale, unit = _unit(cases)
    times = stretches.loc[cases.index].to_numpy()
    rates = 1e6 / scale * cases[["work"]].to_numpy() / np.where(times > 0, times, np.nan)
    percent = 100 * (stretches.columns.to_numpy(float) + 0.5) / len(stretches.columns)
    entries: dict[str, Artist] = {}
    others = ~cases["name"].isin(named).to_numpy()
    if others.any():
        lines = [np.column_stack([percent, own]) for own in rates[others]]
        axes.add_collection(LineCollection(lines, colors="#b8c2cc", lw=0.8, rasterized=True))
        entries["other parts"] = Line2D([], [], color="#b8c2cc")
    for name, own in zip(cases["name"][~others], rates[~others], strict=True):
        colour = style.nth_colour(named.index(name))
        (entries[words.short(name)],) = axes.plot(percent, own, ".-", color=colour)
    top = 1.12 * np.nanmax(rates, initial=0) or 1
    axes.set(xlim=(0, 100), ylim=(0, top), xlabel="share of the burn-in", ylabel=unit)
    axes.xaxis.set_major_formatter(ticker.PercentFormatter())
    style.label_ticks(axes.yaxis, words.number)
    axes.grid()
    return entries


def _burn_in(shown: Shown, cases: pd.DataFrame, kind: str) -> style.Charts:
    times = shown.run.samples_of("burn_in_us", cases.index)
    if times.empty:
        return
    stretches = times.pivot_table("value", "case", "sample", "max")
    cases = cases.loc[stretches.index]
    named = hosts.in_order(cases["name"])
    caption = "The median rate in each stretch. A part that throttles falls as it warms."
    if len(named) > _MOST_LABELS:
        troubled = cases[cases["found"] | (cases["status"] == "wrong")]
        ends = stretches.loc[troubled.index].iloc[:, -1] / troubled["median_us"]
        worst_first = troubled.loc[ends.sort_values(ascending=False).index, "name"]
        named = list(worst_first.unique()[:_MOST_LABELS])
        caption += f" Up to {_MOST_LABELS} parts with a finding are named."
    if kind == _KINDS["host"]:
        caption += " Time in which other processes had the cores is not counted."
    tests = _by_test(cases)
    title = shown.titled(f"burn-in: {kind}")
    chart = style.chart(title, title, caption, [shown], 2.7 * -(-len(tests) // 2))
    entries: dict[str, Artist] = {}
    grid = style.panels(chart.figure, len(tests), 2)
    for axes, (test, own) in zip(grid, tests.items(), strict=True):
        entries |= _draw_burn_in(axes, own, stretches, named)
        axes.set_title(test)
    style.legend(chart.figure, entries)
    yield chart


def charts(runs: Sequence[Shown]) -> style.Charts:
    groups = [
        (shown, own, _KINDS.get(str(backend), words.short(backend)))
        for shown in runs
        for backend, own in _tests(shown).groupby("backend", sort=False)
    ]
    for group in groups[:_MOST_FIGURES]:
        yield _side_by_side(*group)
        yield from _burn_in(*group)
    if len(groups) > _MOST_FIGURES:
        yield f"The first {_MOST_FIGURES} of {len(groups)} sets of parts are shown."
