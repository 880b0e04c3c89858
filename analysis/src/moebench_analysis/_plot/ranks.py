"""Each rank's own times, which show who holds a collective back."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from . import hosts, style, words
from .shown import Shown, describe, sound

_MOST_PANELS = 6
_MOST_RUNS = 6
_MOST_BOXES = 24
_NO_COLLECTIVES = ("p2p", "health", "layer", "node", "primitives")
#: The operations that come first.
_FAVOURITES = ("dispatch", "combine", "allreduce", "alltoall", "allgather", "reduce_scatter")


def _panels(shown: Shown) -> list[pd.DataFrame]:
    """For each operation, the back ends' cases at its largest size."""
    keys = [key for key in shown.tests if key[0] not in _NO_COLLECTIVES]
    order = (*_FAVOURITES, *(op for _, op in keys))
    keys.sort(key=lambda key: (key[0] == "async", order.index(key[1])))
    panels = []
    for key in keys:
        cases = sound(shown.cases(*key))
        cases = cases[(cases["size_bytes"] == cases["size_bytes"].max()) & (cases["ranks"] > 1)]
        if len(cases):
            # The groups of a split hold different ranks, so they share a panel.
            same = [name for name in ("dtype", *shown.run.axes) if name != "group"]
            panels.append(cases[cases.groupby(same, sort=False, dropna=False).ngroup() == 0])
    return panels[:_MOST_PANELS]


def _draw(axes: Axes, shown: Shown, cases: pd.DataFrame, times: pd.DataFrame) -> dict[str, Artist]:
    entries: dict[str, Artist] = {}
    backends = cases.groupby("backend", sort=False)
    for i, (backend, own) in enumerate(backends):
        rows = times[times["case"].isin(own.index)].sort_values("rank")
        ranks, colour = rows["rank"].to_numpy(float), style.colour(str(backend))
        median, p5, p25, p75, p95 = rows[["median", "p5", "p25", "p75", "p95"]].to_numpy().T
        if len(rows) <= _MOST_BOXES:
            ranks = ranks + (i - (len(backends) - 1) / 2) * min(0.2, 0.7 / len(backends))
            width = np.clip(120 / (len(rows) * len(backends)), 1.5, 8)
            axes.vlines(ranks, p5, p95, color=colour, linewidth=1)
            axes.vlines(ranks, p25, p75, color=style.colour(str(backend), 0.4), linewidth=width)
            (line,) = axes.plot(ranks, median, "o", color=colour, markersize=min(5, width + 1))
        else:
            axes.fill_between(ranks, p5, p95, color=colour, alpha=0.2, linewidth=0, step="mid")
            (line,) = axes.plot(ranks, median, color=colour, linewidth=0.9, drawstyle="steps-mid")
        entries[words.short(backend)] = line
    own = times[times["case"].isin(cases.index)]
    slowest = own.loc[own.groupby("case")["median"].idxmax()]
    if own["rank"].nunique() > _MOST_BOXES:
        labels = hosts.places_of(shown)["label"]
        for rank, median in slowest.groupby("rank")["median"].max().items():
            left = int(str(rank)) > own["rank"].median()
            axes.annotate(
                f" {words.short(labels[int(str(rank))], 32)} ",
                (int(str(rank)), median),
                ha="right" if left else "left",
                va="bottom",
                size=8,
                in_layout=False,
            )
    axes.set_ylabel("time")
    margin = max(0.6, 0.02 * own["rank"].max())
    hosts.rank_ticks(axes.xaxis, shown, sorted(own["rank"].unique()), 16)
    axes.set_xlim(own["rank"].min() - margin, own["rank"].max() + margin)
    axes.set_ylim(0, 1.12 * min(own["p95"].max(), 3 * own["median"].max()))
    style.label_ticks(axes.yaxis, words.time)
    axes.grid(axis="y")
    return entries


def charts(runs: Sequence[Shown]) -> style.Charts:
    # An import does not say which rank a time came from.
    chosen = [(s, panels) for s in runs if not s.run.imported and (panels := _panels(s))]
    for shown, panels in chosen[:_MOST_RUNS]:
        times = shown.run.rank_statistics(cases=pd.concat(panels).index)
        boxes = times["rank"].nunique() <= _MOST_BOXES
        columns = 3 if times["rank"].nunique() <= 8 and len(panels) != 4 else 2
        chart = style.chart(
            shown.titled("ranks"),
            shown.titled("each rank's own time, at the largest size"),
            "Medians, with the 5th to the 95th percentile"
            + (" and, thicker, the quartiles." if boxes else ". The slowest rank is named."),
            [shown],
            2.5 * -(-len(panels) // columns) + 0.3,
        )
        entries: dict[str, Artist] = {}
        grid = style.panels(chart.figure, len(panels), columns)
        for axes, cases in zip(grid, panels, strict=True):
            entries |= _draw(axes, shown, cases, times)
            first = cases.iloc[0]
            told = describe(first, ["op", "dtype", "size_bytes"])
            axes.set_title(words.short(f"{first['benchmark']} {told}", 40))
        style.legend(chart.figure, entries)
        yield chart
    if len(chosen) > _MOST_RUNS:
        yield f"The ranks of the first {_MOST_RUNS} of {len(chosen)} runs are shown."
