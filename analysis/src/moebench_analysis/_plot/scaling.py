"""MoE on several rank counts: its times and the job's throughput against the ranks."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.lines import Line2D

from . import style, words
from .lines import lines_of, look_of, points_of, without_layer
from .shown import Shown, axes_of, describe, gather, sound
from .sweeps import draw_line

_WORKLOAD = ["tokens", "dtype", "hidden", "experts", "topk", "routing", "redundant_experts"]
_OPS = ("roundtrip", "dispatch", "combine")
_TIMES = ["median_us", "low", "high", "floor_us"]
_RATES = ["rate", "rate_low", "rate_high"]
_MOST_FIGURES = 12


def _chart(runs: Sequence[Shown], cases: pd.DataFrame) -> style.Chart:
    first = cases.iloc[0]
    chart = style.chart(
        f"scaling {describe(first, ['tokens', 'dtype'])}".replace(",", ""),
        f"MoE by rank count: {describe(first, _WORKLOAD)}",
        "Medians with their 95% intervals. Tokens are for each rank, so a level time is perfect "
        "scaling. Throughput counts the tokens of all ranks over a round trip, without experts.",
        [runs[i] for i in cases["run"].unique()],
        5.6,
    )
    trip, throughput, *legs = style.panels(chart.figure, 4, 2)
    tokens = pd.to_numeric(cases["tokens"], errors="coerce").astype(float)
    # The runs are the points of a line here, and no lines of their own.
    cases = cases.assign(run=0, rate=tokens * cases["ranks"] / cases["median_us"] * 1e6)
    names = [name for name in axes_of(runs) if name not in ("ranks", "nodes", "case_id")]
    entries: dict[str, Artist] = {}
    lines = lines_of([], cases, names)
    for line in lines:
        look = look_of(line, lines)
        for op, axes in zip(_OPS, (trip, *legs), strict=True):
            points = points_of(line.cases[line.cases["op"] == op], "ranks", "rate")
            if points.empty:
                continue
            label = line.label + " (median)" * int(points["merged"].max() > 1)
            entries[label] = draw_line(axes, points, _TIMES, look)
            if op == "roundtrip":
                draw_line(throughput, points, _RATES, look)
                perfect = points["rate"].iloc[0] * points.index / points.index[0]
                throughput.plot(points.index, perfect, color=look["color"], linewidth=4, alpha=0.18)
    entries["perfect scaling"] = Line2D([], [], color=style.FAINT, linewidth=4, alpha=0.3)
    if cases["floor_us"].notna().any():
        entries["limit"] = Line2D([], [], linestyle=":", color=style.INK)
    for title, axes in zip(("throughput", *_OPS), (throughput, trip, *legs), strict=True):
        axes.set_xscale("log", base=2)
        style.power_ticks(axes.xaxis, cases["ranks"], words.number)
        axes.set(title=title, xlabel="ranks", ylabel="time")
        axes.set_ylim(bottom=0)
        style.label_ticks(axes.yaxis, words.number if axes is throughput else words.time)
        axes.grid()
    throughput.set_ylabel("tokens a second, all ranks")
    style.legend(chart.figure, entries)
    return chart


def charts(runs: Sequence[Shown]) -> style.Charts:
    cases = sound(gather(shown.cases("moe", *_OPS) for shown in runs))
    groups = without_layer(cases[cases["ranks"] > 0]).groupby(_WORKLOAD, sort=False, dropna=False)
    workloads = [own for _, own in groups if own["ranks"].nunique() > 1]
    for own in workloads[:_MOST_FIGURES]:
        yield _chart(runs, own)
    if len(workloads) > _MOST_FIGURES:
        yield f"The scaling of {_MOST_FIGURES} of {len(workloads)} workloads is shown."
