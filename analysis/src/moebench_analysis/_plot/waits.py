"""Timelines of an asynchronous all-reduce, and its overlap with compute."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from . import style, words
from .bars import Bar, draw_bars, height_for
from .shown import Shown, describe, gather, sound, varying

_MOST_PANELS = 6
_MOST_TIMELINES = 8
_MODES = ("sync_api", "async_wait", "async_device_sync")
_ENQUEUE, _WAIT = "#323f4b", "#9aa5b1"


def _with_medians(shown: Shown, cases: pd.DataFrame, *series: str) -> pd.DataFrame:
    return cases.assign(**{name: shown.run.statistics(name)["median"] for name in series})


def _by_size(cases: pd.DataFrame) -> list[pd.DataFrame]:
    """The smallest size, and as many of the largest as fit."""
    sizes = [own for _, own in cases.groupby("size_bytes")]
    return sizes if len(sizes) <= _MOST_PANELS else sizes[:1] + sizes[1 - _MOST_PANELS :]


def _draw_timeline(axes: Axes, cases: pd.DataFrame, colour: style.Colour) -> list[str]:
    modes = [_MODES.index(mode) if mode in _MODES else len(_MODES) for mode in cases["mode"]]
    cases = cases.assign(position=modes).sort_values(["blocking", "position"])
    rows = np.arange(len(cases))
    call, enqueue, held, idle = np.nan_to_num(
        cases[["host_call_us", "host_enqueue_us", "stream_dependency_us", "median_us"]].to_numpy()
    ).T
    axes.barh(rows - 0.18, call, 0.32, color=_WAIT)
    axes.barh(rows - 0.18, np.minimum(enqueue, call), 0.32, color=_ENQUEUE)
    axes.barh(rows + 0.18, held, 0.32, color=colour)
    axes.vlines(idle, rows - 0.38, rows + 0.38, color=style.INK, linewidth=1.2)
    right = max(call.max(), held.max(), idle.max())
    for row, end, host in zip(rows.tolist(), np.max([call, held, idle], axis=0), call, strict=True):
        text = f"  host {words.time(host)}"
        axes.text(end, row, text, va="center", size=7.5, color=style.FAINT, in_layout=False)
    axes.set(xlim=(0, 1.32 * right), ylim=(len(rows) - 0.4, -0.6), xlabel="time since the call")
    axes.set_title(words.size(cases["size_bytes"].iloc[0]))
    axes.tick_params(axis="y", length=0)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    style.label_ticks(axes.xaxis, words.time)
    axes.grid(axis="x")
    return [
        f"{words.short(mode, 24)}, {'blocking' if str(blocking) == '1' else 'non-blocking'}"
        for mode, blocking in zip(cases["mode"], cases["blocking"], strict=True)
    ]


def _timelines(shown: Shown, backend: str, cases: pd.DataFrame) -> style.Chart:
    sizes = _by_size(cases)
    chart = style.chart(
        shown.titled(f"async timeline {backend}"),
        shown.titled(f"async all-reduce on {words.short(backend)}: who waits, and how long"),
        "Each bar is a median over all ranks' samples, drawn from the start of the call. "
        "sync_api has no separate enqueue.",
        [shown],
        (0.8 + 0.3 * max(map(len, sizes))) * -(-len(sizes) // 2) + 0.2,
    )
    labels: list[str] = []
    for i, (axes, own) in enumerate(
        zip(style.panels(chart.figure, len(sizes), 2), sizes, strict=True)
    ):
        beside, labels = labels, _draw_timeline(axes, own, style.colour(backend))
        repeated = i % 2 and labels == beside
        axes.set_yticks(range(len(labels)), [""] * len(labels) if repeated else labels)
    end = "slowest rank's queue" if shown.run.imported else "all queues idle"
    style.legend(
        chart.figure,
        {
            "host: enqueue": Patch(color=_ENQUEUE),
            "host: rest of the call": Patch(color=_WAIT),
            "caller's queue held": Patch(color=style.colour(backend)),
            end: Line2D([], [], color=style.INK, marker="|", markersize=10, linestyle=""),
        },
    )
    return chart


def _overlap(runs: Sequence[Shown]) -> style.Charts:
    cases = sound(gather(shown.cases("async", "overlap") for shown in runs))
    if cases.empty:
        return
    sizes = _by_size(cases)
    chart = style.chart(
        "async overlap",
        "async: overlap with compute",
        "With full overlap, together takes as long as the longer of the two alone; with none, "
        "their sum. Medians with their 95% intervals.",
        [runs[i] for i in cases["run"].unique()],
        height_for(max(map(len, sizes))) * -(-len(sizes) // 2),
    )
    for axes, own in zip(style.panels(chart.figure, len(sizes), 2), sizes, strict=True):
        told = ["backend", *varying(own, ["log"]), "mode"]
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
        draw_bars(axes, bars)
        axes.set_title(words.size(own["size_bytes"].iloc[0]))
    yield chart


def _scopes(runs: Sequence[Shown]) -> style.Charts:
    steps = {"sleep_us": "the sleep ahead of the all-reduce", "host_wait_us": "the host's wait"}
    bars, own_runs = [], []
    for shown in runs:
        cases = shown.cases("async", "stream_scope").query("status == 'ok'")
        if cases.empty:
            continue
        own_runs.append(shown)
        bars += [
            Bar(shown.titled(f"{case['backend']}: {label}"), case["backend"], case[name])
            for _, case in _with_medians(shown, cases, *steps).iterrows()
            for name, label in steps.items()
            if case[name] >= 0
        ]
    if bars:
        caption = "A wait made on a second queue should not hold the host for the sleep. Medians."
        title = "async: waiting on another queue"
        chart = style.chart("async stream scope", title, caption, own_runs, height_for(len(bars)))
        draw_bars(chart.figure.add_subplot(xlabel="time"), bars)
        yield chart


def charts(runs: Sequence[Shown]) -> style.Charts:
    timelines = []
    for shown in runs:
        cases = sound(shown.cases("async", "allreduce"))
        if len(cases):
            series = ("host_call_us", "host_enqueue_us", "stream_dependency_us")
            backends = _with_medians(shown, cases, *series).groupby("backend", sort=False)
            timelines += [(shown, str(backend), own) for backend, own in backends]
    for timeline in timelines[:_MOST_TIMELINES]:
        yield _timelines(*timeline)
    if len(timelines) > _MOST_TIMELINES:
        yield f"The first {_MOST_TIMELINES} of {len(timelines)} timelines are shown."
    yield from _overlap(runs)
    yield from _scopes(runs)
