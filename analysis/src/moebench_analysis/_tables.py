"""The tables of many files as one, and the reduction for a run that has not stored its own.

A thousand ranks store a gigabyte. So only an index of their series is kept, and facts and samples
are folded one file at a time.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._ragged import Ragged, spans, starts_of
from ._record import KEY, SCHEMA, STATUSES, TIME, Integers, Reals, Record, decode

_SEVERITY = pd.CategoricalDtype([decode(status) for status in STATUSES], ordered=True)


class _Texts:
    """Numbers the few texts that a large run repeats millions of times."""

    def __init__(self) -> None:
        self._codes: dict[bytes, int] = defaultdict(count().__next__)

    def codes(self, texts: NDArray[Any]) -> NDArray[np.int32]:
        return np.fromiter(map(self._codes.__getitem__, texts.tolist()), np.int32, len(texts))

    def column(self, codes: NDArray[np.int32]) -> Any:  # noqa: ANN401 - pandas' stubs lack its type
        """The code -1 is a missing value."""
        return pd.Categorical([*map(decode, self._codes)]).take(codes, allow_fill=True)


def _by_name(table: NDArray[Any]) -> Iterator[tuple[str, NDArray[Any]]]:
    for name in set(table["name"].tolist()):
        yield decode(name), table[table["name"] == name]


@dataclass
class Tables:
    """`axes`, with a column for each, goes with `cases`.

    In `series`, `case` is a row of those, and `file` the one of `records` that has the values.
    """

    records: list[Record]
    cases: pd.DataFrame
    axes: pd.DataFrame
    series: pd.DataFrame
    #: For each case of each file in turn, its row of `cases`, or -1 if its values do not count.
    rows: Integers
    #: Which of `cases` have no series, whatever `series` lists.
    lost: NDArray[np.bool_] | None = None

    @classmethod
    def join(cls, records: list[Record]) -> "Tables":
        """With a row of `cases` for each file's record of a case."""
        counts = {name: np.array([r.counts[name] for r in records]) for name in records[0].counts}
        starts = {name: starts_of(own) for name, own in counts.items()}
        total = counts["cases"].sum()
        index = np.int32 if max(total, counts["samples"].max()) < 2**31 else np.int64
        columns = {
            name: {
                column: np.empty(counts[name].sum(), np.int32 if kind == "S" else integer)
                for column, kind in SCHEMA[name].items()
            }
            for name, integer in (("cases", np.int64), ("series", index))
        }
        texts: dict[str, _Texts] = defaultdict(_Texts)
        axes: dict[str, NDArray[np.int32]] = defaultdict(lambda: np.full(total, -1, np.int32))
        values = _Texts()
        for i, record in enumerate(records):
            tables = record.read("cases", "axes", "series")
            for name, own in columns.items():
                part = slice(starts[name][i], starts[name][i] + counts[name][i])
                for column, kind in SCHEMA[name].items():
                    cells = tables[name][column]
                    own[column][part] = texts[column].codes(cells) if kind == "S" else cells
                if "case" in own:
                    own["case"][part] += starts["cases"][i]
            for name, axis in _by_name(tables["axes"]):
                axes[name][axis["case"] + starts["cases"][i]] = values.codes(axis["value"])
        for own in columns.values():
            own |= {name: texts[name].column(own[name]) for name in texts.keys() & own}
        columns["series"]["file"] = np.arange(len(records), dtype=np.int32).repeat(counts["series"])
        wide = {name: values.column(axes.pop(name)) for name in sorted(axes)}
        cases, series = (pd.DataFrame(own, copy=False) for own in columns.values())
        axes_table = pd.DataFrame(wide, cases.index, copy=False)
        return cls(records, cases, axes_table, series, np.arange(total))

    def forget_keys(self) -> None:
        """Frees what `Run.cases` repeats, and what only `largest_facts` needs."""
        self.cases, self.axes = self.cases[["participants"]].astype(np.int32), pd.DataFrame()
        self.rows = np.empty(0, np.int64)

    def ranks(self, series: pd.DataFrame) -> NDArray[np.int32]:
        return np.array([record.rank for record in self.records], np.int32)[series["file"]]

    def chosen(self, name: str) -> pd.DataFrame:
        """The rows of `series` of one name, by case and then by rank."""
        case, rows = self.series["case"].to_numpy(), np.flatnonzero(self.series["name"] == name)
        if self.lost is not None:
            rows = rows[~self.lost[case[rows]]]
        return self.series.take(rows[case[rows].argsort(kind="stable")])

    def by_file(self, series: pd.DataFrame) -> Iterator[tuple[NDArray[np.intp], Ragged]]:
        """The positions in `series` of each file's rows, and their values."""
        files, firsts, counts = (series[name].to_numpy() for name in ("file", "first", "count"))
        for own in np.split(files.argsort(kind="stable"), np.cumsum(np.bincount(files))):
            if len(own):
                samples = self.records[files[own[0]]].read("samples")["samples"]["value"]
                yield own, Ragged(samples[spans(firsts[own], counts[own])], counts[own])

    def _placed(self, series: pd.DataFrame, places: Integers, total: int) -> Reals:
        """Each row's values from its place on; where several meet, the largest."""
        values = np.full(total, np.nan)
        for own, part in self.by_file(series):
            np.fmax.at(values, spans(places[own], part.counts), part.values)
        return values

    def values(self, series: pd.DataFrame) -> Ragged:
        counts = series["count"].to_numpy(np.int64)
        return Ragged(self._placed(series, starts_of(counts), counts.sum()), counts)

    def folded(self, name: str) -> Ragged:
        """A list for each case: each sample's largest value, or with the fold `each` all values."""
        series = self.chosen(name)
        case, counts = series["case"].to_numpy(), series["count"].to_numpy()
        places = starts_of(np.where(series["fold"] == "each", counts, 0))
        places -= places[np.searchsorted(case, case)]
        lengths = np.zeros(len(self.cases), np.int64)
        np.maximum.at(lengths, case, places + counts)
        places += starts_of(lengths)[case]
        return Ragged(self._placed(series, places, lengths.sum()), lengths)

    def largest_facts(self) -> dict[str, tuple[NDArray[np.uint8], Reals]]:
        """By name, a bit for each case that has the fact, and their values. Most have few."""
        # Zeros take no memory until they are written.
        known: dict[str, NDArray[np.bool_]] = defaultdict(lambda: np.zeros(len(self.cases), bool))
        largest: dict[str, Reals] = defaultdict(lambda: np.zeros(len(self.cases)))
        first = 0
        for record in self.records:
            facts, rows = record.read("facts")["facts"], self.rows[first:]
            for name, own in _by_name(facts[rows[facts["case"]] >= 0]):
                cases = rows[own["case"]]
                largest[name][cases[~known[name][cases]]] = np.nan
                known[name][cases] = True
                np.fmax.at(largest[name], cases, own["value"])
            first += record.counts["cases"]
        return {n: (np.packbits(known[n]), largest.pop(n)[known.pop(n)]) for n in sorted(known)}


def _numbered(keys: list["pd.Series[Any]"]) -> Integers:
    """Equal rows get one number, in the order met. `groupby` would hold a copy of every column."""
    numbers, bound = np.zeros(len(keys[0]), np.int64), 1
    for key in keys:
        codes, values = pd.factorize(key, use_na_sentinel=False)
        if bound * len(values) >= 2**63:
            numbers, bound = pd.factorize(numbers)[0], len(numbers)
        numbers *= len(values)
        numbers += codes
        bound *= len(values)
    return pd.factorize(numbers)[0]


def by_case(records: list[Record]) -> Tables:
    """Matches the ranks' records, in the order of the plan. Unfinished ones keep no values."""
    joined = Tables.join(records)
    rows, series = joined.cases, joined.series
    case = _numbered([*(rows[name] for name in KEY), *(axis for _, axis in joined.axes.items())])
    firsts = np.unique(case, return_index=True)[1]
    by_order = np.argsort(rows["order"].to_numpy()[firsts], kind="stable")
    case, firsts = np.argsort(by_order)[case], firsts[by_order]
    cases = rows.iloc[firsts].reset_index(drop=True)

    status = rows["status"].astype(_SEVERITY)
    # An imported case has no participants, and keeps what its log printed before it broke off.
    finished = (status != "skipped") & ((status != "incomplete") | (rows["participants"] == 0))
    cases["awaited"] = cases["participants"] - np.bincount(case[finished], minlength=len(cases))
    cases["status"] = worst = status.groupby(case).max()
    # Some notes are one rank's alone, so the first of the worst status counts.
    noted = (status.array == worst.array[case]) & (rows["note"] != "")
    notes = rows["note"][noted].astype(object).groupby(case[noted]).first()
    cases["note"] = notes.reindex(cases.index, fill_value="").astype(object)

    case[~finished] = -1
    series["case"] = case.astype(series["case"].to_numpy().dtype)[series["case"]]
    if not (keep := (series["case"] >= 0) & (series["count"] > 0)).all():
        series = series[keep].reset_index(drop=True)
    return Tables(records, cases, joined.axes.iloc[firsts].reset_index(drop=True), series, case)


def reduce(ranks: Tables) -> Tables:
    """What summary.h5 would hold, by the rules of lib/record/run.cpp."""
    cases = ranks.cases.copy(deep=False)
    lost = (cases["awaited"] > 0) & (cases["status"] != "skipped")
    incomplete = lost & (cases["status"] != "wrong")
    cases["status"] = cases["status"].mask(incomplete, "incomplete")
    notes = cases["awaited"][incomplete].map(
        lambda ranks: f"{ranks} rank{'' if ranks == 1 else 's'} did not finish it"
    )
    cases["note"] = cases["note"].mask(incomplete, notes.astype(object))
    # The slowest rank may be among the missing, so such a case gets no statistics.
    reduced = replace(ranks, cases=cases, lost=lost.to_numpy())
    times = reduced.chosen(TIME)
    case, rank = times["case"].to_numpy(), reduced.ranks(times)
    longest, slowest = np.full(len(cases), -1.0), np.full(len(cases), -1)
    for own, values in reduced.by_file(times):
        medians = values.medians()
        longer = medians > longest[case[own]]
        longest[case[own[longer]]], slowest[case[own[longer]]] = medians[longer], rank[own[longer]]
    cases["slowest_rank"] = slowest
    return reduced
