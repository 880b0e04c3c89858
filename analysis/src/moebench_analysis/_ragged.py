"""Lists of values of differing lengths, and their statistics as lib/base defines them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from ._record import Integers, Reals

STATISTICS = ("median", "ci_low", "ci_high", "min", "p5", "p25", "p75", "p95", "p99", "max", "mean")
_LEAST_FOR_P99 = 100
#: Sorting copies, so about this many values are sorted at a time.
_BLOCK_VALUES = 1 << 20


def starts_of(counts: Integers) -> Integers:
    return np.cumsum(counts) - counts


def spans(firsts: Integers, counts: Integers) -> Integers:
    """`counts[i]` consecutive numbers from each `firsts[i]`, end to end."""
    numbers = np.repeat(firsts - starts_of(counts), counts)
    numbers += np.arange(len(numbers))
    return numbers


@cache
def _interval_rank(count: int) -> int:
    """How far from each end the 95% interval of a median lies; 0 if too few values give none."""
    # The count of values below the true median is Binomial(n, 1/2): cut at most 2.5% off each tail.
    log_term = -count * math.log(2)
    tail, rank = math.exp(log_term), 0
    while tail <= 0.025:
        rank += 1
        log_term += math.log((count - rank + 1) / rank)
        tail += math.exp(log_term)
    return rank


def _median(rows: Reals) -> Reals:
    count = rows.shape[1]
    return (rows[:, (count - 1) // 2] + rows[:, count // 2]) / 2


@dataclass
class Ragged:
    """List i is the next `counts[i]` of `values`. Statistics leave NaN out."""

    values: Reals
    counts: Integers

    def _sorted(self) -> Iterator[tuple[Integers, Reals]]:
        """The lists of each length: which they are, and their sorted values as rows."""
        values, counts = self.values, self.counts
        if (absent := np.isnan(values)).any():
            owners = np.repeat(np.arange(len(counts)), counts)
            values, counts = values[~absent], np.bincount(owners[~absent], minlength=len(counts))
        starts = starts_of(counts)
        for count in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == count)
            windows = np.lib.stride_tricks.sliding_window_view(values, int(count))
            for chosen in np.array_split(alike, -(-len(alike) * int(count) // _BLOCK_VALUES)):
                rows = windows[starts[chosen]]
                rows.sort(axis=1)
                yield chosen, rows

    def medians(self) -> Reals:
        medians = np.full(len(self.counts), np.nan)
        with np.errstate(all="ignore"):
            for chosen, rows in self._sorted():
                medians[chosen] = _median(rows)
        return medians

    def statistics(self) -> pd.DataFrame:
        table = {name: np.full(len(self.counts), np.nan) for name in (*STATISTICS, "cv_percent")}
        samples = np.zeros(len(self.counts), np.int64)
        for chosen, rows in self._sorted():
            samples[chosen] = count = rows.shape[1]
            places = {"min": 0, "max": count - 1}
            for percent in (5, 25, 75, 95, *([99] if count >= _LEAST_FOR_P99 else [])):
                places[f"p{percent}"] = (percent * count - 1) // 100
            if rank := _interval_rank(count):
                places |= {"ci_low": rank - 1, "ci_high": count - rank}
            for name, place in places.items():
                table[name][chosen] = rows[:, place]
            with np.errstate(all="ignore"):
                table["median"][chosen] = _median(rows)
                table["mean"][chosen] = mean = rows.mean(axis=1)
                table["cv_percent"][chosen] = 100 * rows.std(axis=1) / np.where(mean, mean, np.nan)
        return pd.DataFrame({"samples": samples, **table}, copy=False)
