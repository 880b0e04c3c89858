"""Rates as dots, with a row for each host or part."""

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from . import style, words

MOST_NAMED_ROWS = 40
DOT = "#52708f"


def height_for(rows: int) -> float:
    """Of a panel, in inches."""
    return 1.0 + 0.17 * min(max(rows, 3), MOST_NAMED_ROWS)


def dot_size(rows: int) -> float:
    return 5 if rows <= MOST_NAMED_ROWS else 2


def set_axes(axes: Axes, rows: int, rates: ArrayLike, unit: str) -> None:
    """From zero, so that noise does not look like a fault."""
    top = np.nanmax(np.asarray(rates, float), initial=0)
    margin = max(0.5, 0.015 * rows)
    axes.set(xlim=(0, 1.12 * top or 1), ylim=(rows - 1 + margin, -margin), xlabel=unit)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 5, 10]))
    style.label_ticks(axes.xaxis, words.number)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="both" if rows <= MOST_NAMED_ROWS else "x")
