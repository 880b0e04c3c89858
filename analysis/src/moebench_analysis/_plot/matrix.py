"""Draws a matrix of pairs as a heat map, beside each row's median and range."""

from dataclasses import dataclass, field
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib import patheffects, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray

from .._record import Reals
from . import style, words

_MOST_NUMBERED = 20
_MOST_NAMED = 36
_HALO: list[patheffects.AbstractPathEffect] = [
    patheffects.withStroke(linewidth=3.2, foreground="w")
]
#: The first and the last row, or column, of something that is marked.
Span = tuple[int, int]


@dataclass
class Matrix:
    values: Reals
    #: What a row is, and each row's name.
    noun: str
    names: list[str]
    #: The cells that set the colour scale.
    typical: Reals
    boxed: list[tuple[Span, Span]] = field(default_factory=list)
    crossed: list[tuple[Span, Span]] = field(default_factory=list)
    blamed: list[Span] = field(default_factory=list)
    #: Of the names of some rows.
    colours: dict[int, str] = field(default_factory=dict)
    #: Each row's switches, from the top and joined by dots, and the names of those that are slow.
    switches: list[str] = field(default_factory=list)
    slow_switches: list[str] = field(default_factory=list)

    def blamed_rows(self) -> list[int]:
        return [row for first, last in self.blamed for row in range(first, last + 1)]


def name_ticks(
    axis: Axis,
    names: list[str],
    most: int = _MOST_NAMED,
    longest: int = 24,
    colours: dict[int, str] | None = None,
    places: NDArray[Any] | None = None,
    room: int = 60,
) -> None:
    """Of too many names, those with a colour come first. `room` letters fit side by side."""
    colours, step = colours or {}, 1
    while len(names) > step * most:
        step *= 2
    rows: list[int] = []
    for row in (*colours, *range(0, len(names), step * (2 if step > 1 else 1))):
        if all(abs(row - other) * most >= len(names) for other in rows):
            rows.append(row)
    rows.sort()
    labels = [words.short(names[row], longest) for row in rows]
    upright = isinstance(axis, XAxis) and sum(len(label) + 1 for label in labels) > room
    axis.set_ticks(rows if places is None else places[rows], labels, rotation=90 * upright, size=8)
    for row, text in zip(rows, axis.get_ticklabels(), strict=False):
        if row in colours:
            text.set(color=colours[row], weight="bold")


def heat_map(axes: Axes, values: Reals, norm: Normalize, colours: str, unit: str = "") -> AxesImage:
    """Missing values are grey. A small map has the numbers in its cells."""
    palette = mpl.colormaps[colours].with_extremes(bad=style.ABSENT)
    # With more rows than pixels, "nearest" would drop some, and a slow node with them.
    smooth = "antialiased" if max(values.shape) > 256 else "nearest"
    image = axes.imshow(values, palette, norm, aspect="auto", interpolation=smooth)
    if values.shape[1] <= _MOST_NUMBERED and values.size <= _MOST_NUMBERED**2:
        size = 8.5 if values.shape[1] <= 10 else 6.5
        for row, column in np.argwhere(np.isfinite(values)):
            red, green, blue, _ = palette(norm(values[row, column]))
            ink = "white" if 0.3 * red + 0.6 * green + 0.1 * blue < 0.5 else style.INK
            text = words.number(values[row, column]) + unit
            axes.text(
                column, row, text, ha="center", va="center", size=size, color=ink, in_layout=False
            )
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return image


def _mark(axes: Axes, matrix: Matrix) -> None:
    count = len(matrix.names)
    under_cross = {(column, row) for (row, last), (column, _) in matrix.crossed if row == last}
    for text in [text for text in axes.texts if text.get_position() in under_cross]:
        text.remove()
    # A box around one cell of a thousand would be invisible.
    pad = max(0.46, count / 130)
    boxes = [
        [(a - pad, c - pad), (b + pad, c - pad), (b + pad, d + pad), (a - pad, d + pad)]
        for (c, d), (a, b) in dict.fromkeys(matrix.boxed)
    ]
    thin = len(boxes) > 200
    outline = PolyCollection(
        boxes, facecolors="none", edgecolors=style.ALARM, linewidths=0.6 if thin else 1.7
    )
    outline.set(path_effects=[] if thin else _HALO, rasterized=thin)
    outline.set(clip_on=False, in_layout=False, zorder=3)
    axes.add_collection(outline, autolim=False)
    centres = np.array(list(dict.fromkeys(matrix.crossed)), float).reshape(-1, 2, 2).mean(axis=2)
    axes.plot(
        centres[:, 1],
        centres[:, 0],
        "x",
        color=style.ALARM,
        markersize=np.clip(170 / count, 4, 16),
        markeredgewidth=1.6,
        path_effects=_HALO,
        rasterized=len(centres) > 200,
    )
    rows = matrix.blamed_rows()
    edge = np.full(len(rows), -0.5)
    axes.plot(
        rows, edge, "v", edge + count, rows, "<", color=style.ALARM, clip_on=False, in_layout=False
    )
    axes.set(xlim=(-0.5, count - 0.5), ylim=(count - 0.5, -0.5))


def _mark_switches(axes: Axes, matrix: Matrix) -> None:
    """Lines part the leaves, whose names stand above their columns."""
    paths = pd.Series(matrix.switches, dtype=object)
    if paths.nunique() < 2:
        return
    leaves = paths[paths != paths.shift()]
    edges = np.append(leaves.index, len(paths)) - 0.5
    if len(leaves) <= _MOST_NAMED:
        axes.hlines(edges[1:-1], edges[0], edges[-1], color="white", linewidth=1.2)
        axes.vlines(edges[1:-1], edges[0], edges[-1], color="white", linewidth=1.2)
    names = [path.rpartition(".")[2] for path in leaves]
    slow = [i for i, path in enumerate(leaves) if {*path.split(".")} & {*matrix.slow_switches}]
    top = axes.secondary_xaxis("top")
    top.spines[:].set_visible(False)
    top.tick_params(length=0, pad=6)
    centres = (edges[:-1] + edges[1:]) / 2
    name_ticks(top.xaxis, names, colours=dict.fromkeys(slow, style.ALARM), places=centres)


def draw_matrix(
    figure: Figure, matrix: Matrix, quantity: str, slow: str, high_is_good: bool
) -> None:
    """`slow` says in the legend what a box means."""
    axes, side = figure.subplots(1, 2, width_ratios=(3.4, 1))
    top = float(np.percentile(matrix.typical, 99)) if len(matrix.typical) else 1.0
    colours = "YlGnBu" if high_is_good else "YlGnBu_r"
    image = heat_map(axes, matrix.values, Normalize(0, 1.1 * top), colours)
    beyond = (matrix.values > 1.1 * top).any()
    figure.colorbar(image, ax=axes, label=quantity, extend="max" if beyond else "neither", pad=0.02)
    for axis in (axes.xaxis, axes.yaxis):
        name_ticks(axis, matrix.names, longest=32, colours=matrix.colours)
    _mark_switches(axes, matrix)
    axes.set(xlabel=f"to {matrix.noun}", ylabel=f"from {matrix.noun}")
    _mark(axes, matrix)

    rows = np.arange(len(matrix.names))
    others = pd.DataFrame(np.where(np.eye(len(rows), dtype=bool), np.nan, matrix.values))
    blamed = matrix.blamed_rows()
    side.hlines(
        rows,
        others.min(axis=1),
        others.max(axis=1),
        color="#b8c2cc",
        linewidth=min(1.2, 300 / len(rows)),
    )
    medians = others.median(axis=1)
    side.plot(medians, rows, "o", color=style.INK, markersize=4 if len(rows) <= 64 else 1.5)
    side.plot(
        medians[blamed],
        rows[blamed],
        "o",
        color=style.ALARM,
        markersize=5,
        clip_on=False,
        in_layout=False,
    )
    side.set(ylim=axes.get_ylim(), yticks=[], xlabel=quantity, title="row median and range")
    side.set_xlim(0, 1.08 * side.get_xlim()[1])
    side.xaxis.set_major_locator(ticker.MaxNLocator(3))
    side.grid(axis="x")

    entries: dict[str, Artist] = {}
    if matrix.boxed:
        entries[slow] = Patch(facecolor="none", edgecolor=style.ALARM, linewidth=1.7)
    if matrix.crossed:
        entries["failed or wrong"] = Line2D([], [], color=style.ALARM, marker="x", linestyle="")
    if matrix.blamed:
        entries["slow node or rank"] = Line2D([], [], color=style.ALARM, marker="<", linestyle="")
    entries["not measured"] = Patch(facecolor=style.ABSENT)
    style.legend(figure, entries)
