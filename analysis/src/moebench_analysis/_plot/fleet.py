"""The primitives of moebench-metal on each node of a fleet."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm

from . import style, words
from .bars import Bar, draw_bars, height_for
from .matrix import heat_map, name_ticks
from .shown import Shown, gather, sound

_MOST_KERNELS = 12
_MOST_NAMED = 60
#: The faster back end, and the one that it is measured against.
_RATIOS = (("metal", "cpu-mt"), ("cpu-mt", "cpu1"))


def _chips(shown: Shown) -> dict[str, str]:
    """The run's nodes, those without results too. An import has many."""
    if name := shown.setting("node_name"):
        return {name: shown.setting("chip")}
    prefix = "fleet.node."
    settings = shown.run.environment.columns
    names = [name.removeprefix(prefix) for name in settings if name.startswith(prefix)]
    return {name: shown.setting(f"fleet.chip.{name}") for name in names}


def _cases(runs: Sequence[Shown]) -> tuple[list[str], pd.DataFrame]:
    """A label for each node, and the cases with their node's position as `row`."""
    chips = [_chips(shown) for shown in runs]
    uses = Counter(name for own in chips for name in own)
    labels: list[str] = []
    parts = []
    for shown, own in zip(runs, chips, strict=True):
        rows = {name: len(labels) + i for i, name in enumerate(own)}
        for name, chip in own.items():
            label = words.short(name, 24) + (f" ({words.short(chip, 28)})" if chip else "")
            labels.append(shown.titled(label) if uses[name] > 1 else label)
        cases = sound(shown.cases("primitives"))
        name = shown.setting("node_name")
        nodes = [name] * len(cases) if name or "node" not in cases else cases["node"]
        parts.append(cases.assign(row=[rows.get(node, -1) for node in nodes]).query("row >= 0"))
    cases = gather(parts)
    kernels = zip(cases["op"], cases["shape"], strict=True)
    return labels, cases.assign(
        kernel=[f"{words.short(op, 20)}\n{words.short(shape, 20)}" for op, shape in kernels]
    )


def _speed_ups(
    runs: Sequence[Shown], labels: list[str], ratios: pd.DataFrame, fast: str, slow: str
) -> style.Chart:
    upright = len(ratios.columns) > 6
    rows = (0.3 if len(labels) <= 20 else 0.16) * min(max(len(labels), 2), _MOST_NAMED)
    chart = style.chart(
        f"fleet {fast} over {slow}",
        f"fleet: speed-up of {fast} over {slow}",
        f"The median wall time of {slow} over that of {fast}. Grey cells have no result.",
        runs,
        rows + (1.5 if upright else 0.8),
    )
    axes = chart.figure.add_subplot()
    values = ratios.to_numpy(float)
    reach = max(2.0, np.nanmax(values), 1 / np.nanmin(values)) ** 1.2
    image = heat_map(axes, values, LogNorm(1 / reach, reach), "BrBG", "×")
    bar = chart.figure.colorbar(image, ax=axes, label="speed-up", pad=0.02, aspect=12)
    top = 2.0 ** np.floor(np.log2(reach))
    bar.set_ticks([1 / top, 1, top])
    style.label_ticks(bar.ax.yaxis, lambda v: f"{v:.0f}×" if v >= 1 else f"1/{1 / v:.0f}")
    axes.set_xticks(range(len(ratios.columns)), list(ratios.columns), size=8, rotation=90 * upright)
    axes.set_yticks(np.arange(len(labels) + 1) - 0.5, minor=True)
    axes.set_xticks(np.arange(len(ratios.columns) + 1) - 0.5, minor=True)
    axes.tick_params(which="minor", length=0)
    axes.grid(which="minor", color="white", linewidth=1 if len(labels) <= _MOST_NAMED else 0)
    name_ticks(axes.yaxis, labels, _MOST_NAMED, 72)
    return chart


def _times(runs: Sequence[Shown], cases: pd.DataFrame) -> style.Chart:
    kernels = cases.groupby("kernel", sort=False)
    nodes = cases["row"].nunique()
    chart = style.chart(
        "fleet times",
        f"primitives on {words.counted(nodes, 'node')}: wall time of a call",
        "The median node, with the range of all." if nodes > 1 else "Medians with 95% intervals.",
        runs,
        height_for(cases["backend"].nunique()) * -(-len(kernels) // 3),
    )
    grid = style.panels(chart.figure, len(kernels), 3)
    for axes, (kernel, own) in zip(grid, kernels, strict=True):
        bars = []
        for backend, same in own.groupby("backend", sort=False):
            times = same["median_us"]
            interval = same[["ci_low_us", "ci_high_us"]].iloc[0]
            low, high = (times.min(), times.max()) if nodes > 1 else interval
            bars.append(Bar(str(backend), str(backend), times.median(), low, high))
        draw_bars(axes, bars)
        axes.set_title(str(kernel).replace("\n", " "))
    return chart


def charts(runs: Sequence[Shown]) -> style.Charts:
    runs = [shown for shown in runs if _chips(shown)]
    if not runs:
        return
    labels, cases = _cases(runs)
    if cases.empty:
        return
    kernels = list(cases["kernel"].unique())
    cases = cases[cases["kernel"].isin(kernels[:_MOST_KERNELS])]
    times = {
        str(backend): own.pivot_table("median_us", "row", "kernel", "median").reindex(
            index=range(len(labels)), columns=kernels[:_MOST_KERNELS]
        )
        for backend, own in cases.groupby("backend")
    }
    for fast, slow in _RATIOS:
        ratios = times[slow] / times[fast] if {fast, slow} <= set(times) else pd.DataFrame()
        if ratios.count().sum():
            yield _speed_ups(runs, labels, ratios.dropna(axis=1, how="all"), fast, slow)
        else:
            yield f"No node has results of both {fast} and {slow}."
    yield _times(runs, cases)
    if len(kernels) > _MOST_KERNELS:
        yield f"The first {_MOST_KERNELS} of {len(kernels)} kernels and shapes are shown."
