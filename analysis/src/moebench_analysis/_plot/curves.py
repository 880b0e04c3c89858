"""The lines of a plan's figure, and the measured cases that go on top of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from . import style, words
from .lines import DASHES, lines_of, without_layer
from .shown import Shown, apart_by, axes_of, describe, varying

#: What may tell the rows of one figure apart.
_CHOICES = "ranks dtype weight_dtype redundant_experts route routing system library".split()
#: In these a measured case must equal the plan.
_SHAPE = "ranks tokens hidden experts topk dtype redundant_experts route".split()
_MEASURED_MARKERS = "Ds^vP<>X"


@dataclass
class Curve:
    label: str
    number: int
    #: In the order of `x`.
    rows: pd.DataFrame
    x: str

    @property
    def colour(self) -> str:
        return style.nth_colour(self.number)

    @property
    def look(self) -> dict[str, Any]:
        """Once the colours are used up, dashes tell the curves apart."""
        dashes = DASHES[self.number // len(style.NTH_COLOURS) % len(DASHES)]
        return {"color": self.colour, "linestyle": dashes, "marker": "o", "markersize": 5}


def curves_of(rows: pd.DataFrame, x: str) -> list[Curve]:
    choices = [name for name in _CHOICES if name != x]
    rows = rows.assign(routing=rows["routing"] if x != "ranks" else without_layer(rows)["routing"])
    by = apart_by(rows, [x], choices, as_listed=True)
    groups = [own for _, own in rows.groupby(by, sort=False, dropna=False)] if by else [rows]
    return [
        Curve(describe(own.iloc[0], by) or "plain", i, own.sort_values(x), x)
        for i, own in enumerate(groups)
    ]


def draw_curve(axes: Axes, curve: Curve, values: pd.DataFrame) -> dict[str, Artist]:
    """`values` has the prediction, and may have the ends of its range. Returns legend entries."""
    x, (value, *ends) = curve.rows[curve.x].to_numpy(float), values.to_numpy(float).T
    if np.isnan(value).all():
        return {}
    entries: dict[str, Artist] = {}
    if ends and (known := ends[0] <= ends[1]).any():
        low, high = ends
        axes.fill_between(x, low, high, color=curve.colour, alpha=0.16, linewidth=0)
        # A band needs two neighbours that are known.
        lone = known & ~np.r_[known[1:], False] & ~np.r_[False, known[:-1]]
        axes.vlines(x[lone], low[lone], high[lone], color=curve.colour, alpha=0.25, linewidth=9)
        entries["80% range"] = Patch(color=style.FAINT, alpha=0.25, linewidth=0)
    axes.plot(x, value, linewidth=1.5, **curve.look)
    hollow = curve.rows["extrapolates"].fillna(False).to_numpy(bool)
    if hollow.any():
        axes.plot(x[hollow], value[hollow], "o", color=curve.colour, markersize=5, mfc="white")
        entries["extrapolated"] = Line2D([], [], ls="", marker="o", color=style.INK, mfc="white")
    return entries


def matching(cases: pd.DataFrame, curve: Curve) -> pd.DataFrame:
    """The measured cases with this curve's shape, at any `x`: two nodes may test a plan of 32."""
    planned = curve.rows.iloc[0]
    cases = cases.assign(route=cases.get("route", ""))
    keep = pd.to_numeric(cases[curve.x], errors="coerce").fillna(0) > 0
    for name in ["ranks"] if planned["op"] else _SHAPE:
        theirs, ours = cases[name].astype("string").fillna(""), planned[name]
        # Who names no route or no spare experts has these.
        default = {"route": "alltoall", "redundant_experts": "0"}.get(name, "")
        wanted = default if pd.isna(ours) or ours == "" else str(ours)
        keep &= name == curve.x or theirs.replace("", default) == wanted
    return cases[keep]


class Points:
    """Draws measured cases, each series with the same symbol in all panels of a figure."""

    def __init__(self, runs: Sequence[Shown], curves: Sequence[Curve]) -> None:
        self._runs, self._curves = runs, curves
        self.entries: dict[str, Artist] = {}

    def draw(self, axes: Axes, cases: pd.DataFrame, column: str) -> None:
        for curve in self._curves:
            own = without_layer(matching(cases, curve))
            planned = curve.rows.drop_duplicates("ranks").set_index("ranks")["nodes"].astype(float)
            # What the plan assumed otherwise is said, since it may explain a gap.
            odd = ["nodes"] * int((own["ranks"].map(planned) - own["nodes"]).abs().sum() > 0)
            odd += ["routing"] * int(not own["routing"].isin(curve.rows["routing"]).all())
            names = [n for n in axes_of(self._runs) if n not in (curve.x, "nodes", "case_id")]
            runs = self._runs
            if curve.x == "ranks" and varying(own, ["run"]) != varying(own, ["run"], ["ranks"]):
                # The runs of a scaling job are the points of one series.
                own, runs = own.assign(run=0), []
            for line in lines_of(runs, own, varying(own, names)) if len(own) else []:
                told = [describe(line.cases.iloc[0], odd), curve.label * (len(self._curves) > 1)]
                label = words.short(", ".join(filter(None, [f"measured {line.label}", *told])), 110)
                number = [*self.entries, label].index(label)
                points = line.cases.groupby(curve.x)[column].median()
                (self.entries[label],) = axes.plot(
                    points.index.to_numpy(float),
                    points,
                    _MEASURED_MARKERS[number % len(_MEASURED_MARKERS)],
                    color=curve.colour if len(self._curves) > 1 else style.nth_colour(number + 1),
                    markeredgecolor=style.INK,
                    markeredgewidth=0.7,
                    markersize=5.5,
                    zorder=4,
                )
