"""A run as data frames."""

import os
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ._folder import count_ranks, read_findings, read_nodes, read_ranks, read_reduced
from ._ragged import spans
from ._record import TIME, InputError
from ._summary import EXPECTED, read_expected, read_slow
from ._tables import Tables, by_case, reduce

#: The axes that summary.csv always has, in its order.
_USUAL_AXES = (
    "tokens hidden experts topk routing redundant_experts redop in_place root group src dst "
    "pattern numa mode blocking cache graph shape ranks_per_node thread_level"
).split()
_TEXT_AXES = {"routing", "redop", "group", "pattern", "mode", "cache", "shape", "thread_level"}


def _plain(column: "pd.Series[Any]") -> Any:  # noqa: ANN401 - pandas names no type for a column
    if isinstance(column.dtype, pd.CategoricalDtype):
        return pd.Series(list(column.cat.categories)).array.take(column.cat.codes.to_numpy())
    return column.to_numpy()


class Run:
    """One run of moebench, as `load` gives it. Times are in microseconds and GB is 10^9 bytes.

    Attributes:
        path: The run's folder.
        ranks: How many ranks the job had. For an import it counts the files.
        cases: The rows and columns of summary.csv, indexed by `case` in the order of the plan.
            Where a column does not apply, a number is missing and a text is empty. `expected_us`
            and `expected_percent` are read from summary.csv, and missing if it does not have them.
        axes: The names of the columns of `cases` that are axes of the key.
        environment: A row for each rank that could be read, and a column of text for each of its
            settings, such as `host`, `command` and `env.NCCL_ALGO`.
        findings: health/findings.csv, or None if the folder has none. It is empty for a healthy
            run. The diagnosis is moebench's own and is not repeated here.
        nodes: health/nodes.csv, with each `node`, its `verdict` and the `reason`, or None.
        slow: What summary.md says if the run is far below its hardware; otherwise empty.
        problems: A sentence for each file that is missing, damaged, foreign or too new.
        journals: The ranks that were killed or are still running, whose journals were read.
        imported: Whether `moebench import` made it from other tools' output.
        simulated: Whether a device was simulated, so that no time is a speed.
        shared_gpu: Whether several ranks used one GPU, so that again no time is a speed.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        records, self.problems = read_ranks(self.path)
        self.ranks = count_ranks(records)
        self.journals = [record.rank for record in records if record.path.suffix == ".journal"]
        self.imported = "imported" in records[0].environment
        self.simulated = any("simulated" in record.environment for record in records)
        self.shared_gpu = any("shared_gpu" in record.environment for record in records)
        planned = [record for record in records if record.ranks] or records
        self.environment = pd.DataFrame(
            [record.environment for record in planned],
            index=pd.Index([record.rank for record in planned], name="rank"),
        ).fillna("")
        self.findings, self.nodes = map(self._diagnosis, (read_findings, read_nodes))
        self._records = records
        stored = read_reduced(self.path, records)
        self._reduced = Tables.join([stored]) if stored else reduce(self._by_rank)
        self._facts = self._reduced.largest_facts()
        if stored:
            self._reduced.cases["slowest_rank"] = self.fact("slowest_rank")
            self._facts.pop("slowest_rank", None)
        summary = self._summary()
        self.axes = _USUAL_AXES + sorted(set(self._reduced.axes.columns) - {*_USUAL_AXES, *summary})
        axes = {name: self._axis(name) for name in self.axes}
        self.cases = pd.DataFrame(summary | axes, copy=False).rename_axis("case")
        self.cases[EXPECTED] = np.nan
        for tables in [self._reduced] if stored else [self._reduced, self._by_rank]:
            tables.forget_keys()
        self.slow: list[str] = []
        try:
            self.slow = read_slow(self.path)
            expected = read_expected(self.path, self.cases["median_us"])
            self.cases[EXPECTED] = expected.reindex(self.cases.index)
        except InputError as error:
            self.problems.append(str(error))

    def __repr__(self) -> str:
        return f"<Run {str(self.path)!r}: {len(self.cases)} cases, {len(self.problems)} problems>"

    @cached_property
    def facts(self) -> pd.DataFrame:
        """Single numbers of each case, such as `floor_us` and `batch`; the largest over ranks."""
        return pd.DataFrame({name: self.fact(name) for name in self._facts}, self.cases.index)

    def fact(self, name: str) -> "pd.Series[float]":
        """One column of `facts`, for large runs. It is all missing if no case has that fact."""
        column = np.full(len(self._reduced.cases), np.nan)
        if name in self._facts:
            known, values = self._facts[name]
            column[np.unpackbits(known, count=len(column)).view(bool)] = values
        return pd.Series(column, pd.RangeIndex(len(column), name="case"), name=name, copy=False)

    @cached_property
    def samples(self) -> pd.DataFrame:
        """Every value that a rank stored for a case that it finished, made on first use.

        The columns are `case`, `rank`, `series`, `sample` and `value`. The series `time_us` is the
        operation. `rank` is missing in an import. A run of a thousand ranks has tens of millions
        of rows, so there `samples_of` is the better choice.
        """
        return self._samples(self._by_rank.series.sort_values("case", kind="stable"))

    @property
    def series(self) -> list[str]:
        """The names of the series that the run has."""
        return sorted(self._by_rank.series["name"].unique())

    def samples_of(self, series: str = TIME, cases: Iterable[int] | None = None) -> pd.DataFrame:
        """The rows of `samples` of one series, for all cases or for some of `cases.index`."""
        return self._samples(self._chosen(series, cases))

    def statistics(self, series: str = TIME) -> pd.DataFrame:
        """A series over the ranks, as moebench's tables fold it, with a row for each case.

        The columns are `samples median ci_low ci_high min p5 p25 p75 p95 p99 max mean cv_percent`.
        A case that lacks the series, or one of its ranks, has 0 samples.
        """
        return self._reduced.folded(series).statistics().rename_axis("case")

    def rank_statistics(
        self, series: str = TIME, cases: Iterable[int] | None = None
    ) -> pd.DataFrame:
        """The columns of `statistics` for each rank's own values, after `case` and `rank`."""
        chosen = self._chosen(series, cases)
        owners = {"case": chosen["case"].to_numpy(np.int64), "rank": self._owners(chosen)}
        return pd.DataFrame(owners).join(self._by_rank.values(chosen).statistics())

    @cached_property
    def _by_rank(self) -> Tables:
        return by_case(self._records)

    def _chosen(self, name: str, cases: Iterable[int] | None) -> pd.DataFrame:
        series = self._by_rank.chosen(name)
        return series if cases is None else series[series["case"].isin(list(cases))]

    def _owners(self, series: pd.DataFrame) -> pd.arrays.IntegerArray:
        # The files of an import are parts of it, not ranks.
        unknown = self._by_rank.cases["participants"].to_numpy()[series["case"]] == 0
        return pd.arrays.IntegerArray(self._by_rank.ranks(series), unknown)

    def _samples(self, series: pd.DataFrame) -> pd.DataFrame:
        counts = series["count"].to_numpy()
        columns = {
            "case": series["case"].to_numpy(np.int32).repeat(counts),
            "rank": self._owners(series).repeat(counts),
            "series": series["name"].cat.remove_unused_categories().array.repeat(counts),
            "sample": spans(np.zeros_like(counts), counts).astype(np.int32),
            "value": self._by_rank.values(series).values,
        }
        return pd.DataFrame(columns, copy=False)

    def _diagnosis(self, read: Callable[[Path], pd.DataFrame | None]) -> pd.DataFrame | None:
        try:
            return read(self.path)
        except InputError as error:
            self.problems.append(str(error))
            return None

    def _summary(self) -> dict[str, Any]:
        cases, times = self._reduced.cases, self.statistics()
        key = {str(name): _plain(column) for name, column in cases.items()}
        facts = {name: self.fact(name) for name in ("bus_factor", "floor_us", "slowest_rank")}
        # An import states its slowest rank, if it knows one.
        slowest = np.where(
            key["participants"] > 0, key.get("slowest_rank", -1), facts["slowest_rank"]
        )
        slowest = np.where((slowest >= 0) & (slowest < 2**31), slowest, -1).astype(np.int64)
        algbw = np.where(key["size_bytes"] > 0, key["size_bytes"], np.nan) / times["median"] / 1e3
        rates = {
            "algbw_GBs": algbw,
            "busbw_GBs": algbw * facts["bus_factor"],
            "limit_percent": 100 * facts["floor_us"] / times["median"],
        }
        return {
            **{name: key[name] for name in ("benchmark", "op", "backend", "status")},
            **{name: key[name] for name in ("ranks", "nodes", "dtype", "size_bytes")},
            "samples": times["samples"],
            **{
                f"{name}_us": times[name]
                for name in ("median", "ci_low", "ci_high", "min", "p95", "p99")
            },
            "cv_percent": times["cv_percent"],
            **{name: rate.where(np.isfinite(rate)) for name, rate in rates.items()},
            "slowest_rank": pd.arrays.IntegerArray(slowest, slowest < 0),
            "note": key["note"],
        }

    def _axis(self, name: str) -> Any:  # noqa: ANN401 - pandas names no type for a column
        unused = np.full(len(self._reduced.cases), np.nan)
        codes, values = pd.factorize(self._reduced.axes.get(name, unused))
        # A case without the axis has the code -1, and so the last text.
        texts = np.array([*values, ""], dtype=object)
        numeric = name in _USUAL_AXES and name not in _TEXT_AXES
        if numeric and not len(values):
            # Most axes are unused, and zeros that are never written take no memory.
            return pd.arrays.IntegerArray(np.zeros(len(codes), np.int64), codes < 0)
        if numeric and all(re.fullmatch(r"(-?[0-9]{1,18})?", text) for text in texts):
            return pd.array([int(text) if text else None for text in texts], "Int64").take(codes)
        return pd.Series(texts).array.take(codes)


def load(run: str | os.PathLike[str]) -> Run:
    """Reads the rank files of a live, interrupted, resumed or imported run, and changes nothing.

    A file that is damaged or cannot be used is named in `Run.problems`, and the cases that lost
    something are `incomplete`. A large run's samples stay in its files, which must not change while
    it is used.

    Raises:
        InputError: If the folder is no run, or none of its ranks can be read.
    """
    return Run(run)
