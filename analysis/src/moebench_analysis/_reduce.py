"""Brings the ranks' records of each case together, by the rules of lib/record/run.cpp.

A *row* is one rank's record of one case. A large run has millions, so nothing here loops over them.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._ragged import Ragged, spans, starts_of
from ._record import SCHEMA, STATUSES, TIME, Integers, Record, Table, Vocabulary

KEY = ("benchmark", "op", "backend", "ranks", "nodes", "dtype", "size_bytes")
_OK, _SKIPPED, _INCOMPLETE, _WRONG = range(len(STATUSES))


def _concatenate(records: list[Record]) -> dict[str, Table]:
    """One set of tables for all ranks. It takes the records' own, so that memory is not doubled."""
    rows = np.array([len(record.tables["cases"]["op"]) for record in records])
    samples = np.array([len(record.tables["samples"]["value"]) for record in records])
    for record, row, sample in zip(records, starts_of(rows), starts_of(samples), strict=True):
        for name in ("axes", "facts", "series"):
            record.tables[name]["case"] += row
        record.tables["series"]["first"] += sample
    tables = {
        name: {
            column: np.concatenate([record.tables[name].pop(column) for record in records])
            for column in columns
        }
        for name, columns in SCHEMA.items()
    }
    tables["cases"]["rank"] = np.repeat([record.rank for record in records], rows)
    return tables


def _select(table: Table, chosen: NDArray[Any]) -> Table:
    if chosen.dtype == bool:
        if chosen.all():
            return table
        chosen = np.flatnonzero(chosen)
    return {name: column[chosen] for name, column in table.items()}


def _number_keys(columns: list[NDArray[Any]]) -> Integers:
    """The same number for rows that agree in every column, in the order of first appearance."""
    numbers = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        if (column != column[:1]).any():
            codes, values = pd.factorize(column)
            numbers = pd.factorize(numbers * len(values) + codes)[0]
    return numbers


class Reduction:
    """A run's cases in the order of its plan, with what each rank stored for them."""

    def __init__(self, records: list[Record], words: Vocabulary) -> None:
        tables = _concatenate(records)
        rows = tables["cases"]
        self._words, self._texts = words, words.texts()
        self._samples = tables["samples"]["value"]

        axes = {}
        for name in pd.unique(tables["axes"]["name"]):
            own = _select(tables["axes"], tables["axes"]["name"] == name)
            axes[self._texts[name]] = column = np.full(len(rows["op"]), -1, np.int32)
            column[own["case"]] = own["value"]
        met = _number_keys([*(rows[name] for name in KEY), *axes.values()])
        firsts = np.unique(met, return_index=True)[1]
        by_order = np.argsort(rows["order"][firsts], kind="stable")
        case, firsts = np.argsort(by_order)[met], firsts[by_order]
        self.count = len(firsts)
        self.key = {
            name: self._texts[rows[name][firsts]]
            if SCHEMA["cases"][name] is bytes
            else rows[name][firsts]
            for name in KEY
        }
        #: Each axis's distinct texts, and which of them each case has.
        self.axes: dict[str, tuple[NDArray[np.object_], Integers]] = {}
        for name, column in axes.items():
            codes, values = pd.factorize(column[firsts])
            self.axes[name] = (self._texts[values], codes)

        # An imported case has no participants, and keeps what its log printed before it broke off.
        unfinished = (rows["status"] == _INCOMPLETE) & (rows["participants"] > 0)
        counted = (rows["status"] != _SKIPPED) & ~unfinished
        self._imported = rows["participants"][firsts] == 0
        awaited = rows["participants"][firsts] - np.bincount(case[counted], minlength=self.count)
        self._settle(rows, case, awaited)

        def of_counted(table: Table) -> Table:
            kept = _select(table, counted[table["case"]])
            return kept | {"case": case[kept["case"]], "rank": rows["rank"][kept["case"]]}

        self._facts = of_counted(tables["facts"])
        self._series = of_counted(tables["series"])

    def _settle(self, rows: Table, case: Integers, awaited: Integers) -> None:
        status = np.zeros(self.count, rows["status"].dtype)
        np.maximum.at(status, case, rows["status"])
        # Some notes are one rank's alone, so the first of the worst status counts.
        noted = (rows["status"] == status[case]) & (rows["note"] != self._words.number(""))
        cases, first = np.unique(case[noted], return_index=True)
        self.note = np.full(self.count, "", dtype=object)
        self.note[cases] = self._texts[rows["note"][noted][first]]
        # The slowest rank may be among the missing, so such a case gets no statistics.
        self._lost = (awaited > 0) & (status != _SKIPPED)
        incomplete = self._lost & (status != _WRONG)
        status[incomplete] = _INCOMPLETE
        self.note[incomplete] = [
            f"{count} rank{'' if count == 1 else 's'} did not finish it"
            for count in awaited[incomplete].tolist()
        ]
        self.status = self._texts[status]

    def facts(self) -> pd.DataFrame:
        """The largest value over each case's ranks."""
        codes, names = pd.factorize(self._facts["name"])
        largest = np.full(len(names) * self.count, np.nan)
        np.fmax.at(largest, codes * self.count + self._facts["case"], self._facts["value"])
        table = pd.DataFrame(largest.reshape(len(names), self.count).T, columns=self._texts[names])
        return table.sort_index(axis="columns").rename_axis("case")

    def series_names(self) -> list[str]:
        return sorted(self._texts[pd.unique(self._series["name"][self._series["count"] > 0])])

    def _by_case(self, keep: NDArray[np.bool_]) -> Table:
        """Those series, in the order of their cases and then of their ranks."""
        kept = np.flatnonzero(keep)
        return _select(self._series, kept[np.argsort(self._series["case"][kept], kind="stable")])

    def _named(self, name: str) -> Table:
        named = self._series["name"] == self._words.number(name)
        return self._by_case(named & ~self._lost[self._series["case"]])

    def _values(self, series: Table) -> Ragged:
        return Ragged(self._samples[spans(series["first"], series["count"])], series["count"])

    def _rank_column(self, series: Table, repeats: Integers | int) -> pd.arrays.IntegerArray:
        # The files of an import are parts of it, not ranks.
        unknown = np.repeat(self._imported[series["case"]], repeats)
        return pd.arrays.IntegerArray(np.repeat(series["rank"].astype(np.int32), repeats), unknown)

    def folded(self, name: str) -> Ragged:
        """A list for each case: each sample's largest value, or with the fold `each` all values."""
        series = self._named(name)
        case, counts = series["case"], series["count"]
        pooled = np.where(series["fold"] == self._words.number("each"), counts, 0)
        before = starts_of(pooled)
        offsets = before - before[np.searchsorted(case, case)]
        lengths = np.zeros(self.count, np.int64)
        np.maximum.at(lengths, case, offsets + counts)
        values = np.full(lengths.sum(), np.nan)
        places = spans(starts_of(lengths)[case] + offsets, counts)
        np.fmax.at(values, places, self._values(series).values)
        return Ragged(values, lengths)

    def slowest_ranks(self, stated: NDArray[np.float64]) -> pd.arrays.IntegerArray:
        """The first rank with the highest median time; for an imported case, the `stated` one."""
        series = self._named(TIME)
        medians = self._values(series).medians()
        highest = np.full(self.count, -1.0)
        np.fmax.at(highest, series["case"], medians)
        slowest = _select(series, medians == highest[series["case"]])
        cases, first = np.unique(slowest["case"], return_index=True)
        ranks = np.full(self.count, -1)
        ranks[cases] = slowest["rank"][first]
        known = np.where((stated >= 0) & (stated < 2**31), stated, -1).astype(np.int64)
        ranks = np.where(self._imported, known, ranks)
        return pd.arrays.IntegerArray(ranks, ranks < 0)

    def chosen(self, name: str | None, cases: Integers | None) -> Table:
        """The stored series of that name and those cases. None stands for all."""
        keep = self._series["count"] > 0
        if name is not None:
            keep &= self._series["name"] == self._words.number(name)
        if cases is not None:
            keep &= np.isin(self._series["case"], cases)
        return self._by_case(keep)

    def samples(self, series: Table) -> pd.DataFrame:
        counts = series["count"]
        codes, names = pd.factorize(series["name"])
        columns = {
            "case": np.repeat(series["case"].astype(np.int32), counts),
            "rank": self._rank_column(series, counts),
            "series": pd.Categorical(self._texts[names])[codes].repeat(counts),
            "sample": spans(np.zeros_like(counts), counts).astype(np.int32),
            "value": self._values(series).values,
        }
        return pd.DataFrame(columns, copy=False)

    def rank_statistics(self, series: Table) -> pd.DataFrame:
        owners = pd.DataFrame({"case": series["case"], "rank": self._rank_column(series, 1)})
        return owners.join(self._values(series).statistics())
