"""The tables of many files as one, and the reduction for a run that has not stored its own."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._ragged import Ragged, spans, starts_of
from ._record import KEY, SCHEMA, STATUSES, TIME, Reals, Record, decode

_SEVERITY = pd.CategoricalDtype([decode(status) for status in STATUSES], ordered=True)


def _joined(parts: list[NDArray[Any]], kind: str) -> Any:  # noqa: ANN401 - a column of any type
    if kind != "S":
        return np.concatenate(parts, dtype=f"{kind}8")
    # A large run repeats a few texts millions of times, and mostly in the same order in each file.
    keys = [(part.dtype, part.tobytes()) for part in parts]
    distinct = dict(zip(keys, parts, strict=True))
    codes, texts = pd.factorize(np.concatenate(list(distinct.values()), dtype=object))
    ends = np.cumsum([len(part) for part in distinct.values()])
    codes_of = dict(zip(distinct, np.split(codes, ends), strict=False))
    return pd.Categorical([*map(decode, texts)]).take(np.concatenate([codes_of[k] for k in keys]))


@dataclass
class Tables:
    """`axes`, with a column for each, goes with `cases`. `case` in the others is a row of those."""

    cases: pd.DataFrame
    axes: pd.DataFrame
    facts: pd.DataFrame
    series: pd.DataFrame
    samples: Reals

    @classmethod
    def join(cls, records: list[Record]) -> "Tables":
        """With a row of `cases` for each file's record of a case."""

        def table(name: str) -> pd.DataFrame:
            parts = [record.tables.pop(name) for record in records]
            counts[name] = np.array([len(part) for part in parts])
            columns = {c: _joined([p[c] for p in parts], kind) for c, kind in SCHEMA[name].items()}
            if "case" in columns:
                columns["case"] += np.repeat(starts_of(counts["cases"]), counts[name])
            return pd.DataFrame(columns, copy=False)

        counts: dict[str, Any] = {}
        cases, axes, facts, series, samples = map(table, [*SCHEMA][:5])
        cases["rank"] = np.repeat([record.rank for record in records], counts["cases"])
        series["first"] += np.repeat(starts_of(counts["samples"]), counts["series"])
        wide = {}
        for name, own in axes.groupby("name", observed=True):
            codes = np.full(len(cases), -1)
            codes[own["case"]] = own["value"].cat.codes
            wide[name] = pd.Categorical.from_codes(codes, own["value"].cat.categories)
        return cls(
            cases, pd.DataFrame(wide, cases.index), facts, series, samples["value"].to_numpy()
        )

    def values(self, series: pd.DataFrame) -> Ragged:
        counts = series["count"].to_numpy()
        return Ragged(self.samples[spans(series["first"].to_numpy(), counts)], counts)

    def folded(self, name: str) -> Ragged:
        """A list for each case: each sample's largest value, or with the fold `each` all values."""
        series = self.series[self.series["name"] == name]
        case, counts = series["case"].to_numpy(), series["count"].to_numpy()
        before = starts_of(np.where(series["fold"] == "each", counts, 0))
        offsets = before - before[np.searchsorted(case, case)]
        lengths = np.zeros(len(self.cases), np.int64)
        np.maximum.at(lengths, case, offsets + counts)
        values = np.full(lengths.sum(), np.nan)
        places = spans(starts_of(lengths)[case] + offsets, counts)
        np.fmax.at(values, places, self.values(series).values)
        return Ragged(values, lengths)


def by_case(records: list[Record]) -> Tables:
    """Matches the ranks' records, in the order of the plan. Unfinished ones keep no values."""
    joined = Tables.join(records)
    rows = joined.cases
    keys = [*(rows[name] for name in KEY), *(axis.cat.codes for _, axis in joined.axes.items())]
    met = rows.groupby(keys, sort=False, observed=True).ngroup().to_numpy()
    firsts = np.unique(met, return_index=True)[1]
    by_order = np.argsort(rows["order"].to_numpy()[firsts], kind="stable")
    case, firsts = np.argsort(by_order)[met], firsts[by_order]
    cases = rows.iloc[firsts].reset_index(drop=True)

    status = rows["status"].astype(_SEVERITY)
    # An imported case has no participants, and keeps what its log printed before it broke off.
    finished = (status != "skipped") & ((status != "incomplete") | (rows["participants"] == 0))
    cases["awaited"] = cases["participants"] - finished.groupby(case).sum()
    cases["status"] = worst = status.groupby(case).max()
    # Some notes are one rank's alone, so the first of the worst status counts.
    noted = (status.array == worst.array[case]) & (rows["note"] != "")
    notes = rows["note"][noted].astype(object).groupby(case[noted]).first()
    cases["note"] = notes.reindex(cases.index, fill_value="").astype(object)

    def of_finished(table: pd.DataFrame) -> pd.DataFrame:
        kept = table[finished.to_numpy()[table["case"]]]
        return kept.assign(case=case[kept["case"]], rank=rows["rank"].to_numpy()[kept["case"]])

    series = of_finished(joined.series).sort_values("case", kind="stable")
    axes = joined.axes.iloc[firsts].reset_index(drop=True)
    return Tables(
        cases, axes, of_finished(joined.facts), series[series["count"] > 0], joined.samples
    )


def reduce(ranks: Tables) -> Tables:
    """What summary.h5 would hold, by the rules of lib/record/run.cpp."""
    cases = ranks.cases.copy()
    lost = (cases["awaited"] > 0) & (cases["status"] != "skipped")
    incomplete = lost & (cases["status"] != "wrong")
    cases.loc[incomplete, "status"] = "incomplete"
    cases.loc[incomplete, "note"] = [
        f"{count} rank{'' if count == 1 else 's'} did not finish it"
        for count in cases["awaited"][incomplete]
    ]
    # The slowest rank may be among the missing, so such a case gets no statistics.
    series = ranks.series[~lost.to_numpy()[ranks.series["case"]]]
    times = series[series["name"] == TIME]
    slowest = times.assign(median=ranks.values(times).medians()).query("median > -1")
    slowest = slowest.sort_values("median", ascending=False, kind="stable").drop_duplicates("case")
    cases["slowest_rank"] = slowest.set_index("case")["rank"]
    return Tables(cases, ranks.axes, ranks.facts, series, ranks.samples)
