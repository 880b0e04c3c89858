"""Horizontal bars with intervals, for cases that have no size to be drawn against."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import nan

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from . import style, words

MOST_BARS = 40


@dataclass
class Bar:
    label: str
    backend: str
    value: float
    low: float = nan
    high: float = nan
    #: Where it is known, only this much of the bar is dark.
    part: float = nan
    limit: float = nan
    #: Among the bars of several runs, the colour tells the run and not the back end.
    run: int = 0


def height_for(bars: int) -> float:
    """Of a panel, in inches."""
    return 0.75 + 0.21 * min(bars, MOST_BARS)


def draw_bars(axes: Axes, bars: Sequence[Bar], unit: Callable[[float], str] = words.time) -> None:
    if len(bars) > MOST_BARS:
        axes.set_title(f"the first {MOST_BARS} of {len(bars)}", loc="right", color=style.FAINT)
        bars = bars[:MOST_BARS]
    rows = np.arange(len(bars))
    value, low, high, part, limit = np.array(
        [(bar.value, bar.low, bar.high, bar.part, bar.limit) for bar in bars]
    ).T
    # One stray sample must not shrink every bar.
    right = max(
        np.nanmax(np.fmax(value, limit)), min(np.fmax(high, value).max(), 1.5 * value.max())
    )
    by_run = len({bar.run for bar in bars}) > 1
    for lengths, lighter in ((value, 0.6), (np.fmin(part, value), 0)):
        colours = [
            style.shade(style.nth_colour(bar.run), lighter)
            if by_run
            else style.colour(bar.backend, lighter)
            for bar in bars
        ]
        axes.barh(rows, lengths, 0.72, color=colours)
    known = low <= high
    axes.hlines(
        rows[known], low[known], np.minimum(high[known], right), color=style.INK, linewidth=1
    )
    axes.plot(np.where(high > right, right, nan), rows, ">", color=style.INK, markersize=3)
    axes.plot(limit, rows, "d", color="white", markeredgecolor=style.INK, markersize=4.5)
    for row, end, bar in zip(
        rows.tolist(), np.fmin(np.fmax(value, high), right), bars, strict=True
    ):
        text = f"  {unit(bar.value)}"
        axes.text(end, row, text, va="center", size=8, in_layout=False)
    axes.set_yticks(rows, [words.short(bar.label, 60) for bar in bars])
    axes.set(xlim=(0, 1.25 * right or 1), ylim=(len(bars) - 0.4, -0.6))
    axes.tick_params(axis="y", length=0)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    style.label_ticks(axes.xaxis, unit)
    axes.grid(axis="x")
