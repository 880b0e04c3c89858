"""MoE: where each back end's time goes, and where the routing sends the tokens."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from .._record import Reals
from . import hosts, style, words
from .bars import Bar, draw_bars, height_for
from .matrix import heat_map, name_ticks
from .shown import Shown, axes_of, describe, gather, sound, varying

_ROUTING = ["experts", "topk", "routing", "redundant_experts"]
_WORKLOAD = ["tokens", "dtype", "hidden", *_ROUTING, "layout", "route"]
_MOST_PANELS = 8
_MOST_ROUTINGS = 6
_LOAD = "#52708f"


def _spread(count: int, most: int) -> list[int]:
    """At most `most` positions of `count`, evenly, with the first and the last."""
    return sorted({round(at) for at in np.linspace(0, count - 1, min(count, most))})


def _legs(shown: Shown) -> pd.DataFrame:
    legs = sound(shown.cases("moe", "dispatch", "combine"))
    moving = shown.run.statistics("comm_us")["median"] if len(legs) else legs["median_us"]
    # Only a run that was given --layout or --route has that column.
    return legs.assign(comm_us=moving, layout=legs.get("layout", ""), route=legs.get("route", ""))


def _phases(runs: Sequence[Shown]) -> style.Charts:
    legs = gather(map(_legs, runs))
    if legs.empty:
        return
    differ = varying(legs, _WORKLOAD)
    workloads = [own for _, own in legs.groupby(_WORKLOAD, sort=False, dropna=False)]
    chosen = [workloads[i] for i in _spread(len(workloads), 2 * _MOST_PANELS)]
    common = describe(legs.iloc[0], [name for name in _WORKLOAD if name not in differ])
    for first in range(0, len(chosen), _MOST_PANELS):
        page = chosen[first : first + _MOST_PANELS]
        columns = 2 if len(runs) < 4 else 1
        chart = style.chart(
            "moe phases",
            f"MoE phases by back end: {common}".rstrip(": "),
            "Medians with their 95% intervals. The rest is counting, layout, permuting, casting "
            "and summing. Each panel has its own scale.",
            [runs[i] for i in gather(page)["run"].unique()],
            height_for(max(map(len, page))) * -(-len(page) // columns) + 0.2,
        )
        for axes, own in zip(style.panels(chart.figure, len(page), columns), page, strict=True):
            own = own.sort_values("op", ascending=False, kind="stable")
            told = ["op", "backend", *varying(own, axes_of(runs), within=["run", "op", "backend"])]
            bars = []
            for _, leg in own.iterrows():
                label = runs[leg["run"]].titled(describe(leg, told))
                times = leg[["median_us", "ci_low_us", "ci_high_us", "comm_us", "floor_us", "run"]]
                bars.append(Bar(label, leg["backend"], *times))
            draw_bars(axes, bars)
            axes.set_title(words.short(describe(own.iloc[0], differ), 56))
        diamond = Line2D([], [], marker="d", color="white", markeredgecolor=style.INK, markersize=5)
        style.legend(
            chart.figure,
            {
                "dark: moving rows between ranks": Patch(color="#616e7c"),
                "light: the rest": Patch(color="#cbd2d9"),
                "limit": diamond,
            },
        )
        yield chart
    if len(chosen) < len(workloads):
        yield f"The phases of {len(chosen)} of {len(workloads)} workloads are shown."


def _draw_loads(axes: Axes, loads: Reals, noun: str, names: Sequence[str]) -> None:
    mean, busiest = loads.mean(), int(loads.argmax())
    if len(loads) <= 64:
        axes.bar(np.arange(len(loads)), loads, color=_LOAD)
    else:
        edges = np.arange(len(loads) + 1) - 0.5
        axes.stairs(loads, edges, fill=True, facecolor=_LOAD, edgecolor=_LOAD, linewidth=0.5)
    axes.axhline(mean, color=style.INK, linestyle="--", linewidth=0.9)
    skew = (
        f": {words.short(names[busiest], 28)} has {loads.max() / mean:.2f} times the mean"
        if mean > 0
        else ""
    )
    axes.set(xlabel=noun, ylabel="selections", title=f"{noun} load{skew}")
    axes.margins(x=0.01)
    style.whole_ticks(axes.xaxis)
    style.label_ticks(axes.yaxis, words.number)
    axes.grid(axis="y")


def _traffic(shown: Shown, case: "pd.Series[Any]", index: int) -> style.Chart | None:
    experts = shown.run.samples_of("expert_rows", [index])
    sent, target = shown.run.samples_of("rows_to_rank", [index]), "rank"
    if sent.empty:
        sent, target = shown.run.samples_of("rows_to_node", [index]), "node"
    if sent.empty or experts.empty or shown.run.imported:
        return None
    cells = sent.pivot(index="rank", columns="sample", values="value")
    ranks = range(cells.index.max() + 1)
    cells, places = cells.reindex(ranks), hosts.places_of(shown, ranks).sort_index()
    told = describe(case, ["tokens", *_ROUTING])
    chart = style.chart(
        shown.titled(f"moe traffic {describe(case, _ROUTING)}"),
        shown.titled(f"MoE traffic and expert load: {told}"),
        "Selections in one dispatch, as the mean over its routings. They are the same on every "
        "back end. Dashed lines are means; redundant experts count as experts of their own.",
        [shown],
        4.2,
    )
    grid = chart.figure.add_gridspec(2, 2)
    axes = chart.figure.add_subplot(grid[:, 0], title="traffic matrix")
    values = cells.to_numpy(float)
    image = heat_map(axes, values, Normalize(0, np.nanmax(values) or 1), "YlGnBu")
    chart.figure.colorbar(image, ax=axes, label="selections", pad=0.02)
    hosts.rank_ticks(axes.yaxis, shown, ranks, 24, "from ")
    if target == "rank":
        hosts.rank_ticks(axes.xaxis, shown, ranks, 24, "to ")
    else:
        # Nodes are numbered in the order of their first ranks.
        name_ticks(axes.xaxis, list(places.drop_duplicates("node")["name"]), 24, room=40)
        axes.set_xlabel("to node")
    by_rank = experts.groupby("rank")["value"].sum().reindex(cells.index, fill_value=0)
    upper, lower = (chart.figure.add_subplot(grid[row, 1]) for row in (0, 1))
    names = [f"expert {number}" for number in range(len(experts))]
    _draw_loads(upper, experts["value"].to_numpy(), "expert", names)
    _draw_loads(lower, by_rank.to_numpy(), "rank", list(places["label"]))
    hosts.rank_ticks(lower.xaxis, shown, ranks, 16)
    return chart


def charts(runs: Sequence[Shown]) -> style.Charts:
    yield from _phases(runs)
    most = max(1, _MOST_ROUTINGS // len(runs))
    for shown in runs:
        dispatches = sound(shown.cases("moe", "dispatch"))
        # The most tokens show a routing best.
        routings = dispatches.sort_values("tokens", ascending=False, kind="stable")
        routings = routings.drop_duplicates(_ROUTING).sort_index()
        for i, index in enumerate(routings.index[:most]):
            if chart := _traffic(shown, routings.iloc[i], index):
                yield chart
        if len(routings) > most and not shown.run.imported:
            yield shown.titled(f"The traffic of {most} of {len(routings)} routings is shown.")
