"""A stored plan: its predicted times and throughput, with measured runs on top."""

from collections.abc import Iterator, Sequence

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from .._plan import PARTS, Plan
from . import style, words
from .curves import Curve, Points, curves_of, draw_curve, matching
from .shown import Shown, describe, gather, sound, varying

_MOST_WORKLOADS = 12
_MODEL = ["model", "hidden", "experts", "topk"]
#: The benchmark and op that measure each part.
_MEASURED = {
    "dispatch": ("moe", "dispatch"),
    "combine": ("moe", "combine"),
    "experts": ("layer", "experts"),
    "layer": ("layer", "forward"),
}
_X_LABELS = {"ranks": "ranks", "tokens": "tokens per rank", "size_bytes": "size"}
_THROUGHPUT = "tokens_per_second_per_gpu"
_Measured = dict[str, pd.DataFrame]


def _measured(runs: Sequence[Shown], curves: list[Curve]) -> _Measured:
    """The runs' cases that belong in the figure of these curves, by panel."""
    op = curves[0].rows["op"].iloc[0]
    found = {}
    for part, test in ({op: ("coll", op)} if op else _MEASURED).items() if runs else ():
        cases = sound(gather(shown.cases(*test) for shown in runs))
        cases = cases[cases.index.isin([i for c in curves for i in matching(cases, c).index])]
        if len(cases):
            found[part] = cases
    return found


def _start(
    name: str, curves: list[Curve], caption: str, runs: Sequence[Shown], height: float
) -> style.Chart:
    rows = pd.concat(curve.rows for curve in curves)
    shared = ["op", "model", "ranks", "tokens", "dtype", "system", "library"]
    shared = [column for column in shared if column not in varying(rows, shared)]
    title = f"Planned {name}: {describe(rows.iloc[0], shared)}"
    stamp = f"{style.PREDICTED}: the lines are not measurements"
    file = f"plan {name} {describe(rows.iloc[0], [n for n in shared if n in ('op', 'tokens')])}"
    return style.chart(file.replace(",", ""), title, caption, runs, height, [stamp])


def _finish(axes: Axes, curves: list[Curve], cases: pd.DataFrame | None = None) -> None:
    x = curves[0].x
    places = [curve.rows[x] for curve in curves] + ([] if cases is None else [cases[x]])
    axes.set_xscale("log", base=2)
    label = words.size if x == "size_bytes" else words.number
    style.power_ticks(axes.xaxis, pd.concat(places).astype(float), label)
    axes.set_xlabel(_X_LABELS[x])
    axes.grid()


def _time_axis(axes: Axes) -> None:
    if axes.dataLim.y1 > 0 and axes.dataLim.y1 > 20 * axes.dataLim.minposy:
        axes.set_yscale("log", nonpositive="mask")
        style.log_ticks(axes.yaxis, words.time)
    else:
        axes.set_ylim(bottom=0)
        style.label_ticks(axes.yaxis, words.time)
    axes.set_ylabel("time")


def _named(curves: list[Curve], predicted: bool = True) -> dict[str, Artist]:
    lone = "predicted" if predicted else "floor"
    entries: dict[str, Artist] = {}
    for curve in curves:
        look = curve.look if predicted else {"color": curve.colour, "linestyle": ":"}
        entries[curve.label if len(curves) > 1 else lone] = Line2D([], [], **look)
    return entries


def _range_of(curve: Curve, column: str) -> pd.DataFrame:
    return curve.rows[[column, f"{column}_low", f"{column}_high"]]


def _runs_in(runs: Sequence[Shown], measured: _Measured) -> list[Shown]:
    return [s for s in runs if any((own["run"] == s.number).any() for own in measured.values())]


def _times(runs: Sequence[Shown], curves: list[Curve], measured: _Measured) -> style.Chart:
    known = [p for p in PARTS if any(c.rows[f"{p}_predicted_us"].notna().any() for c in curves)]
    parts = [part for part in PARTS if part in (*known, *measured, "dispatch", "combine")]
    caption = "The range should hold 80% of measurements. " * bool(known)
    caption += "The floor is the time that the busiest link needs, without latency or kernels."
    if "layer" in measured:
        caption += " A measured layer includes any shared experts, which the plan leaves out."
    height = 3.3 if len(parts) < 3 else 5.6
    chart = _start("times", curves, caption, _runs_in(runs, measured), height)
    entries, points = _named(curves, bool(known)), Points(runs, curves)
    for axes, part in zip(style.panels(chart.figure, len(parts), 2), parts, strict=True):
        for curve in curves:
            entries |= draw_curve(axes, curve, _range_of(curve, f"{part}_predicted_us"))
            if (floors := curve.rows.get(f"{part}_floor_us")) is not None:
                x = curve.rows[curve.x].to_numpy(float)
                axes.plot(x, floors, ":", marker="_", color=curve.colour, linewidth=1.3)
        if part in measured:
            points.draw(axes, measured[part], "median_us")
        axes.set_title(part)
        _finish(axes, curves, measured.get(part))
        _time_axis(axes)
    entries.setdefault("floor", Line2D([], [], linestyle=":", color=style.INK))
    style.legend(chart.figure, entries | points.entries)
    return chart


def _throughput(curves: list[Curve]) -> style.Chart:
    caption = "It counts only the time of a step's MoE layers."
    chart = _start("throughput", curves, caption, [], 3.3)
    axes = chart.figure.add_subplot(ylabel="tokens a second for each GPU")
    entries = _named(curves)
    for curve in curves:
        entries |= draw_curve(axes, curve, curve.rows[[_THROUGHPUT]])
    rows = pd.concat(curve.rows for curve in curves)
    # A size that does not fit may have no throughput, and is marked all the same.
    x, y = rows[curves[0].x].astype(float), rows[_THROUGHPUT].fillna(0)
    # Lines often lie close, so the legend says whose point the star marks.
    whose = [f": {c.label}" for c in curves if len(curves) > 1 and c.rows["recommended"].any()]
    choice = "recommended" + (whose[0] if len(whose) == 1 else "")
    for label, chosen, marker, colour, size in (
        ("does not fit", ~rows["fits"].fillna(True), "x", style.ALARM, 12),
        (choice, rows["recommended"].fillna(False), "*", style.INK, 20),
    ):
        if chosen.any():
            (entries[label],) = axes.plot(
                x[chosen], y[chosen], marker, color=colour, ms=size, mew=1.4, mfc="none"
            )
            entries[label].set_clip_on(False)
    _finish(axes, curves)
    axes.set_ylim(0, 1.12 * y.max() or 1)
    style.label_ticks(axes.yaxis, words.number)
    style.legend(chart.figure, entries)
    return chart


def _collective(runs: Sequence[Shown], curves: list[Curve], measured: _Measured) -> style.Chart:
    caption = "The range should hold 80% of measurements."
    chart = _start("times", curves, caption, _runs_in(runs, measured), 3.5)
    latency, rate = style.panels(chart.figure, 2, 2)
    entries, points = _named(curves), Points(runs, curves)
    for curve in curves:
        times = _range_of(curve, "predicted_us")
        entries |= draw_curve(latency, curve, times)
        work = curve.rows["busbw_GBs"] * curve.rows["predicted_us"]
        draw_curve(rate, curve, times.where(times > 0).iloc[:, [0, 2, 1]].rdiv(work, axis=0))
    cases = next(iter(measured.values()), None)
    for axes, column in ((latency, "median_us"), (rate, "busbw_GBs")):
        if cases is not None:
            points.draw(axes, cases, column)
        _finish(axes, curves, cases)
    _time_axis(latency)
    rate.set_ylim(bottom=0)
    rate.set_ylabel("bus bandwidth (GB/s)")
    style.label_ticks(rate.yaxis, words.number)
    style.legend(chart.figure, entries | points.entries)
    return chart


def _workloads(plan: Plan) -> Iterator[list[Curve]]:
    """The curves of each figure."""
    rows = plan.rows
    if plan.collective:
        x, apart, rows = "size_bytes", ["op"], rows[rows["size_bytes"] > 0]
    elif rows["ranks"].nunique() == 1 and rows["tokens"].nunique() > 1:
        x, apart = "tokens", _MODEL
    else:
        x, apart = "ranks", [*_MODEL, "tokens"]
    return (curves_of(own, x) for _, own in rows.groupby(apart, sort=False))


def charts(plan: Plan, runs: Sequence[Shown]) -> style.Charts:
    every = list(_workloads(plan))
    figures = [(curves, _measured(runs, curves)) for curves in every]
    matched = {shown for _, measured in figures for shown in _runs_in(runs, measured)}
    shape = "op and ranks" if plan.collective else "tokens, hidden size, experts, top-k and type"
    for shown in runs:
        if shown not in matched:
            yield f"No case of {shown.name} matches the plan in its {shape}, so none is on top."
    for curves, measured in figures[:_MOST_WORKLOADS]:
        if any(curve.rows[_THROUGHPUT].notna().any() for curve in curves):
            yield _throughput(curves)
        yield (_collective if plan.collective else _times)(runs, curves, measured)
    if len(every) > _MOST_WORKLOADS:
        yield f"The first {_MOST_WORKLOADS} of {len(every)} workloads are shown."
