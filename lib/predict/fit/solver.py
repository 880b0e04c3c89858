"""Fits positive terms to measured times, and judges a fit by the rows that it never saw."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pandas as pd
from scipy.optimize import least_squares

Array = npt.NDArray[np.float64]
Terms = Mapping[str, float]
Rows = Mapping[str, Array]
Formula = Callable[[Terms, Rows], Array]

#: By the end of a term's name.
BOUNDS = {"share": (0.01, 1.0), "overlap": (0.65, 4.0), "_ns": (0.01, 100.0)}


@dataclass
class Fit:
    """A line of fitted.inc."""

    kernel: str
    systems: Sequence[str]
    terms: Terms
    #: Measured over predicted, for rows that were left out of the fit.
    unseen: Array
    #: The least and the most that was measured, by column.
    spans: Mapping[str, tuple[int, int]]
    #: Where large sizes are kept out of `unseen`.
    unseen_large: Array | None = None


def blend(a: Array, b: Array, overlap: float) -> Array:
    """The sum at an overlap of 1. It nears the larger of the two as the overlap grows."""
    return np.asarray((a**overlap + b**overlap) ** (1 / overlap))


def columns(rows: pd.DataFrame) -> Rows:
    return {
        str(name): column.to_numpy(float) for name, column in rows.select_dtypes("number").items()
    }


def solve(
    formula: Formula, start: Terms, rows: pd.DataFrame, pull: float = 0.01
) -> dict[str, float]:
    """A `pull` toward the start keeps a term sane where no row tests it."""
    data = columns(rows)
    ranges = [
        next((ends for end, ends in BOUNDS.items() if name.endswith(end)), (0.1, 1e5))
        for name in start
    ]
    bounds = np.log(np.transpose(ranges) / list(start.values()))

    def terms(steps: Array) -> dict[str, float]:
        return dict(zip(start, np.exp(steps) * list(start.values()), strict=True))

    def misses(steps: Array) -> Array:
        errors = np.log(formula(terms(steps), data) / data["time_us"])
        return np.concatenate([errors, pull * steps])

    first = np.zeros(len(start))
    found = least_squares(misses, first, bounds=tuple(bounds), loss="soft_l1", f_scale=0.1)
    return terms(found.x)


def ratios(formula: Formula, terms: Terms, rows: pd.DataFrame) -> Array:
    data = columns(rows)
    return data["time_us"] / formula(terms, data)


def leave_out(column: str, formula: Formula, start: Terms, rows: pd.DataFrame) -> Array:
    """The ratio of each row in a fit that saw no row with its value of `column`."""
    return np.concatenate(
        [
            ratios(formula, solve(formula, start, rows[rows[column] != value]), left_out)
            for value, left_out in rows.groupby(column)
        ]
    )


def bare(terms: Terms, rows: Rows) -> Array:
    """What every formula here has to beat."""
    return terms["latency_us"] + rows["bytes"] / terms["GBs"] / 1e3


BARE = {"latency_us": 15.0, "GBs": 150.0}


def spans(rows: pd.DataFrame, *names: str) -> dict[str, tuple[int, int]]:
    return {name: (int(rows[name].min()), int(rows[name].max())) for name in names}


def tell(title: str, unseen: Sequence[Array], by_bare_fit: Sequence[Array] = ()) -> None:
    def errors(parts: Sequence[Array]) -> str:
        median, high = np.percentile(100 * np.abs(1 / np.concatenate(parts) - 1), [50, 90])
        return f"{median:.1f}% / {high:.1f}%"

    beside = f"; a bare fit {errors(by_bare_fit)}" if by_bare_fit else ""
    print(f"{title}: {errors(unseen)}{beside}")
