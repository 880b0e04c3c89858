"""The loaded phase of health: all nodes at once across a cut, and small messages meanwhile."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from .._ragged import Ragged
from . import dots, hosts, style, words
from .bars import Bar, draw_bars
from .matrix import name_ticks
from .shown import Shown, sound

_LATENCIES = {"latency_quiet": "quiet", "latency_loaded": "loaded"}
_MOST_FIGURES = 8


def _times(shown: Shown, cases: pd.DataFrame) -> "pd.Series[float]":
    """By case and sample, that of the pair's slower rank."""
    return shown.run.samples_of(cases=cases.index).groupby(["case", "sample"])["value"].max()


def _latency_bars(shown: Shown, cases: pd.DataFrame) -> list[Bar]:
    bars = []
    for op, state in _LATENCIES.items():
        own = cases[cases["op"] == op]
        times = np.asarray(_times(shown, own), np.float64)
        pooled = Ragged(times, np.array([len(times)])).statistics().iloc[0]
        bars += [
            Bar(f"{state}, {name}", own["backend"].iloc[0], pooled[name])
            for name in ("median", "p99")
            if pooled[name] > 0
        ]
    return bars


def _by_node(cases: pd.DataFrame, nodes: "pd.Series[int]") -> "pd.Series[float]":
    """The median rate of each node's links to others."""
    src, dst = (nodes.reindex(cases[end]).to_numpy(float) for end in ("src", "dst"))
    rates = np.where(src != dst, cases["algbw_GBs"], np.nan)
    return pd.Series(np.tile(rates, 2)).groupby(np.concatenate([src, dst])).median()


def _draw_rates(
    axes: Axes, shown: Shown, copies: pd.DataFrame, places: pd.DataFrame
) -> dict[str, Artist]:
    links, first = sound(shown.cases("health", "copy")), copies.iloc[0]
    alike = (links["backend"] == first["backend"]) & (links["size_bytes"] == first["size_bytes"])
    alone = _by_node(links.loc[alike, ["src", "dst", "algbw_GBs"]], places["node"])
    loaded, rows = _by_node(copies, places["node"]), places["node"].nunique()
    size = dots.dot_size(rows)
    entries: dict[str, Artist] = {}
    (entries["in the link tests"],) = axes.plot(
        alone, alone.index, "o", color=style.FAINT, mfc="white", markersize=size + 1, mew=0.7
    )
    (entries["all at once"],) = axes.plot(
        loaded, loaded.index, "o", color=style.colour(first["backend"]), markersize=size, mew=0
    )
    dots.set_axes(axes, rows, [*alone, *loaded], "a pair's bandwidth (GB/s)")
    # A sample lasts until its last pair is done.
    slowest_us = _times(shown, copies).groupby("sample").max().median()
    total = words.number(copies["size_bytes"].sum() / slowest_us / 1e3)
    axes.set_title(f"bisection: {total} GB/s one way, over {words.counted(len(copies), 'pair')}")
    return entries


def _chart(shown: Shown, cut: str, cases: pd.DataFrame) -> style.Chart:
    places = hosts.places_of(shown)
    nodes = places.groupby("node").first()
    colours = hosts.verdict_colours(shown, nodes["host"])
    bars = _latency_bars(shown, cases)
    chart = style.chart(
        shown.titled(f"load across {cut}"),
        shown.titled(f"the network under load, across {words.short(cut)}"),
        "A dot is the median of a node's pairs."
        + " Small messages are timed one way, alone and while other pairs copy." * bool(bars)
        + hosts.colour_note(colours),
        [shown],
        max(2.0, dots.height_for(len(nodes))),
    )
    # However many hosts there are, the bars keep their height.
    share = min(1.0, 10 / min(len(nodes), dots.MOST_NAMED_ROWS))
    grid = chart.figure.add_gridspec(2, 1 + bool(bars), height_ratios=[share, 1.001 - share])
    left = chart.figure.add_subplot(grid[:, 0])
    entries = _draw_rates(left, shown, cases[cases["op"] == "bisection"], places)
    name_ticks(left.yaxis, list(nodes["name"]), dots.MOST_NAMED_ROWS, colours=colours)
    if bars:
        right = chart.figure.add_subplot(grid[0, 1] if share < 1 else grid[:, 1])
        draw_bars(right, bars)
        right.set(title="small messages", xlabel="latency")
    style.legend(chart.figure, entries)
    return chart


def charts(runs: Sequence[Shown]) -> style.Charts:
    cuts = []
    for shown in runs:
        cases = sound(shown.cases("health", "bisection", *_LATENCIES))
        for cut, own in cases.groupby("cut", sort=False) if "cut" in cases else []:
            if (own["op"] == "bisection").any():
                cuts.append((shown, str(cut), own))
    for one in cuts[:_MOST_FIGURES]:
        yield _chart(*one)
    if len(cuts) > _MOST_FIGURES:
        yield f"The first {_MOST_FIGURES} of {len(cuts)} cuts are shown."
