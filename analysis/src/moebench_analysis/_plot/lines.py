"""Which cases of an operation form a line of its figure."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from . import style, words
from .shown import Shown, describe, varying, where

_MOST_VARIANTS = 8
#: Where an operation has too many lines, those that differ in these are merged, in this order.
_MERGED_FIRST = ("hosts", "group", "repeat", "root", "in_place", "log", "redop")
_MARKERS = "osD^v<>P"
DASHES = ("-", (0, (5, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (2.5, 1.5)))
TIMES = ["median_us", "ci_low_us", "ci_high_us", "floor_us", "expected_us"]


class Line(NamedTuple):
    label: str
    backend: str
    #: Among the lines of its back end; it picks the shade, the marker and the dashes.
    number: int
    cases: pd.DataFrame
    run: int
    #: The label without the run's name.
    kind: str


def look_of(line: Line, lines: Sequence[Line]) -> dict[str, Any]:
    """Among several runs the colour tells the run, and otherwise the back end."""
    runs = sorted({other.run for other in lines})
    if len(runs) > 1:
        own = [other.kind for other in lines if other.run == line.run]
        kinds = list(dict.fromkeys(other.kind for other in lines))
        # Markers differ between runs too, for a page in grey and for more runs than colours.
        marker = runs.index(line.run) * len(own) + own.index(line.kind)
        dashes = kinds.index(line.kind) if len(lines) > len(runs) else marker
        colour = style.shade(style.nth_colour(line.run), 0)
    else:
        marker = dashes = line.number
        most = max(other.number for other in lines)
        depth = ((marker + 1) // 2) / ((most + 1) // 2 or 1)
        colour = style.colour(line.backend, depth * (-0.5 if marker % 2 else 0.4))
    return {
        "color": colour,
        "marker": _MARKERS[marker % len(_MARKERS)],
        "linestyle": DASHES[dashes % len(DASHES)],
    }


def without_layer(cases: pd.DataFrame) -> pd.DataFrame:
    """The worst layer of a routing file can be another one at each rank count."""
    return cases.assign(routing=cases["routing"].str.replace(r" layer=.*", "", regex=True))


def with_links(shown: Shown, cases: pd.DataFrame) -> pd.DataFrame:
    """Pairs are merged, but only with their like."""
    if cases["src"].isna().all() and cases["dst"].isna().all():
        return cases
    nodes = shown.run.environment.get("node", pd.Series(dtype=str))
    numbers = pd.to_numeric(nodes, errors="coerce")
    src, dst = (numbers.reindex(cases[end]).to_numpy(float) for end in ("src", "dst"))
    sends, takes = cases["src"].notna(), cases["dst"].notna()
    kinds = np.select(
        [takes & ~sends, sends & ~takes, src == dst, np.abs(src - dst) > 0], [1, 2, 3, 4]
    )
    names = pd.Series(["", "host to GPU", "GPU to host", "within a node", "between nodes"])
    return cases.assign(link=names.array.take(kinds))


def _variants(cases: pd.DataFrame, names: list[str]) -> list[str]:
    """The columns that split a run's back end into lines."""
    kept = varying(cases, names, within=["run", "backend"])
    # A figure of both routes is there to show where they cross, so they are merged last.
    for name in (*_MERGED_FIRST, *sorted(reversed(kept), key=lambda name: name == "route")):
        if not kept or len(cases[kept].drop_duplicates()) <= _MOST_VARIANTS:
            break
        kept = [other for other in kept if other != name]
    return kept


def points_of(cases: pd.DataFrame, x: str, rate: str) -> pd.DataFrame:
    """A line's value at each x. One case has its interval, and several their median and range."""
    groups = cases[[x, *TIMES]].assign(work=cases[rate] * cases["median_us"]).groupby(x)
    points = groups[[*TIMES, "work"]].median()
    merged = groups.size() > 1
    points["low"] = points["ci_low_us"].mask(merged, groups["median_us"].min())
    points["high"] = points["ci_high_us"].mask(merged, groups["median_us"].max())
    work = points["work"]
    return points.assign(
        rate=work / points["median_us"],
        rate_low=work / points["high"],
        rate_high=work / points["low"].where(points["low"] > 0),
        rate_limit=work / points["floor_us"].where(points["floor_us"] > 0),
        rate_expected=work / points["expected_us"].where(points["expected_us"] > 0),
        merged=groups.size(),
    )


def lines_of(runs: Sequence[Shown], cases: pd.DataFrame, names: list[str]) -> list[Line]:
    """A line for each run and back end, and for as many values of the columns `names` as fit.

    Without `runs`, the labels name none.
    """
    variants = _variants(cases, names)
    # What differs only between runs is said too, since it is often why they are compared.
    told = variants + [
        name
        for name in varying(cases, names)
        if name not in variants and not varying(cases, [name], within=["run", "backend", *variants])
    ]
    lines = []
    # Going through pandas' groups would copy a million cases three times.
    backends = pd.factorize(cases["backend"])[0]
    groups = cases.groupby(["backend", "run", *variants], sort=False, dropna=False).ngroup()
    for code in range(backends.max(initial=-1) + 1):
        for i, group in enumerate(groups[backends == code].unique()):
            own = where(cases, groups == group)
            first = own.iloc[0]
            run = int(first["run"])
            kind = words.short(describe(first, ["backend", *told]), 90)
            label = runs[run].titled(kind) if runs else kind
            lines.append(Line(label, str(first["backend"]), i, own, run, kind))
    return lines
