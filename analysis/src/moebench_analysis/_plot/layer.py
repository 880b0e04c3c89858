"""The whole MoE layer: its parts' times, and what each rank does when."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from . import hosts, style, words
from .bars import Bar, draw_bars, height_for
from .shown import Shown, axes_of, describe, gather, sound, varying

#: The series of each kind of call, with its label and colour.
_CALLS = {
    "timeline.start_dispatch_us": ("start dispatch", "#7fb8dd"),
    "timeline.finish_dispatch_us": ("await dispatch", "#0072b2"),
    "timeline.experts_us": ("experts", "#cbd2d9"),
    "timeline.shared_experts_us": ("shared experts", "#8fbf9f"),
    "timeline.start_combine_us": ("start combine", "#f2c477"),
    "timeline.finish_combine_us": ("await combine", "#c26a00"),
}
_MOST_PANELS = 6
_MOST_FIGURES = 4
_MOST_RANK_LABELS = 16


def _times(runs: Sequence[Shown], cases: pd.DataFrame) -> style.Charts:
    workload = [name for name in axes_of(runs) if name not in ("micro_batches", "route")]
    differ = varying(cases, workload)
    layers = (
        [own for _, own in cases.groupby(differ, sort=False, dropna=False)] if differ else [cases]
    )
    shown = layers[:_MOST_PANELS]
    chart = style.chart(
        "layer times",
        "MoE layer: the whole pass, and its computing and communication alone",
        "Medians with their 95% intervals. Without overlap, forward takes as long as experts and "
        "exchange together. Each panel has its own scale.",
        [runs[i] for i in cases["run"].unique()],
        sum(height_for(len(own)) for own in shown),
    )
    grid = chart.figure.add_gridspec(len(shown), height_ratios=[height_for(len(o)) for o in shown])
    for place, own in enumerate(shown):
        told = ["backend", *varying(own, ["route", "micro_batches"]), "op"]
        bars = [
            Bar(
                runs[case["run"]].titled(describe(case, told)),
                case["backend"],
                case["median_us"],
                case["ci_low_us"],
                case["ci_high_us"],
                run=case["run"],
            )
            for _, case in own.iterrows()
        ]
        axes = chart.figure.add_subplot(grid[place])
        draw_bars(axes, bars)
        axes.set_title(words.short(describe(own.iloc[0], differ or ["tokens", "dtype"]), 80))
    yield chart
    if len(shown) < len(layers):
        yield f"The times of {len(shown)} of {len(layers)} layers are shown."


def _draw_timeline(axes: Axes, shown: Shown, index: int) -> dict[str, str]:
    """Returns the labels and colours that it used."""
    used = {}
    for series, (label, colour) in _CALLS.items():
        times = shown.run.samples_of(series, [index])
        for rank, own in times.groupby("rank")["value"]:
            values = own.to_numpy()
            spans = [(a, b - a) for a, b in zip(values[::2], values[1::2], strict=False)]
            axes.broken_barh(spans, (int(str(rank)) - 0.4, 0.8), facecolor=colour, linewidth=0)
            if label == "experts" and shown.run.ranks <= _MOST_RANK_LABELS:
                axes.vlines(values[::2], int(str(rank)) - 0.4, int(str(rank)) + 0.4, style.FAINT)
            used[label] = colour
    hosts.rank_ticks(axes.yaxis, shown, range(shown.run.ranks), _MOST_RANK_LABELS)
    axes.set_ylim(shown.run.ranks - 0.5, -0.5)
    axes.set_xlim(left=0)
    style.label_ticks(axes.xaxis, words.time)
    return used


def _timelines(shown: Shown) -> style.Charts:
    passes = sound(shown.cases("layer", "forward", "backward"))
    told = ["op", "backend", *varying(passes, axes_of([shown]))]
    most = _MOST_PANELS * _MOST_FIGURES
    for first in range(0, min(len(passes), most), _MOST_PANELS):
        page = passes.iloc[first : first + _MOST_PANELS]
        chart = style.chart(
            shown.titled("layer timeline"),
            shown.titled("MoE layer: what each rank does when"),
            "The sample with the median time. Rows move from the start of a dispatch or combine "
            "until it is awaited, so only the coloured calls hold the rank up. Each panel has its "
            "own scale.",
            [shown],
            len(page) * (0.7 + 0.2 * min(shown.run.ranks, _MOST_RANK_LABELS)),
        )
        used: dict[str, str] = {}
        for place, axes in enumerate(style.panels(chart.figure, len(page), 1)):
            used |= _draw_timeline(axes, shown, page.index[place])
            axes.set_title(words.short(describe(page.iloc[place], told), 110))
        style.legend(chart.figure, {label: Patch(color=colour) for label, colour in used.items()})
        yield chart
    if len(passes) > most:
        yield shown.titled(
            f"The timelines of {most} of {len(passes)} passes are shown; the traces have all."
        )


def charts(runs: Sequence[Shown]) -> style.Charts:
    cases = sound(gather(shown.cases("layer") for shown in runs))
    if len(cases):
        yield from _times(runs, cases)
    for shown in runs:
        yield from _timelines(shown)
