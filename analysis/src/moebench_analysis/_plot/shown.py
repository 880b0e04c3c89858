"""The runs of one report, and the labels that tell their cases apart."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._record import Integers
from .._run import Run
from . import words

#: Values that no label needs: the defaults, and what the figure's own mark says.
_UNSAID = {"cache": "fresh", "graph": "0", "register": "0", "simulated": "1", "shared_gpu": "1"}
#: Columns whose values speak for themselves.
_BARE = "op backend dtype redop routing pattern link log mode shape model system library".split()
#: Their cases come by the million, so copies leave out unused axes and repeat few texts.
_PAIRED = ("p2p", "health")
#: No figure needs a copy of these.
_UNDRAWN = ["min_us", "p95_us", "p99_us", "cv_percent", "slowest_rank", "expected_percent", "note"]


@dataclass(eq=False)
class Shown:
    """A run with its name and its position on the command line."""

    run: Run
    name: str
    number: int
    alone: bool

    @cached_property
    def tests(self) -> dict[tuple[str, str], Integers]:
        """The numbers of the cases that were not skipped, by benchmark and op."""
        cases = self.run.cases
        ran = cases.loc[cases["status"] != "skipped", ["benchmark", "op"]]
        groups = ran.groupby(["benchmark", "op"], sort=False)
        return {(str(benchmark), str(op)): own.index.to_numpy() for (benchmark, op), own in groups}

    def cases(self, benchmark: str, *ops: str) -> pd.DataFrame:
        """Those of these ops, or of all, with `run` and `floor_us`. Each call makes a copy."""
        parts = [
            own
            for (its_benchmark, op), own in self.tests.items()
            if its_benchmark == benchmark and (not ops or op in ops)
        ]
        rows = np.sort(np.concatenate([np.empty(0, np.int64), *parts]))
        columns = {}
        for name in self.run.cases.columns.drop(_UNDRAWN):
            column = self.run.cases[name].array.take(rows)
            if name in ("benchmark", "op", "status") and benchmark in _PAIRED:
                column = pd.Categorical(column)
            elif name in ("ranks", "nodes", "samples") and benchmark in _PAIRED:
                column = column.astype(np.int32)
            optional = benchmark in _PAIRED and name not in ("src", "dst", "pattern")
            if not (optional and name in self.run.axes) or any(map(_is_set, column.unique())):
                columns[name] = column
        table = pd.DataFrame(columns, pd.Index(rows, name="case"), copy=False)
        table["run"], table["floor_us"] = self.number, self.run.fact("floor_us").to_numpy()[rows]
        return table

    def blamed(self, kind: str) -> list[str]:
        """The subjects of the findings of one kind."""
        findings = self.run.findings
        return [] if findings is None else list(findings["subject"][findings["kind"] == kind])

    def setting(self, name: str) -> str:
        """Of the first rank that could be read; empty if it has none."""
        return str(self.run.environment.iloc[0].get(name, ""))

    def titled(self, text: str) -> str:
        return text if self.alone else f"{words.short(self.name, 24)}: {text}"


def _is_set(value: Any) -> bool:  # noqa: ANN401 - a cell of any column
    return not pd.isna(value) and value != ""


def name_runs(runs: Sequence[Run]) -> list[Shown]:
    """Names are the folders' own, with as many parents as tell them apart."""
    paths = [run.path.absolute() if run.path.name != ".." else run.path.resolve() for run in runs]
    shown = []
    for i, (run, path) in enumerate(zip(runs, paths, strict=True)):
        others = [other.parts for other in paths if other != path]
        depth = 1
        while any(parts[-depth:] == path.parts[-depth:] for parts in others):
            depth += 1
        shown.append(Shown(run, words.printable("/".join(path.parts[-depth:])), i, len(runs) == 1))
    return shown


def where(cases: pd.DataFrame, keep: "pd.Series[bool]") -> pd.DataFrame:
    """Copying the columns of a million cases takes long, and mostly all are kept."""
    return cases if keep.all() else cases[keep]


def sound(cases: pd.DataFrame) -> pd.DataFrame:
    """The cases whose times can be drawn as results."""
    return where(cases, (cases["status"] == "ok") & (cases["median_us"] > 0))


def gather(parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Cases of several runs in one frame."""
    frames = list(parts)
    return pd.concat([part for part in frames if len(part)] or frames[:1], ignore_index=True)


def axes_of(runs: Sequence[Shown]) -> list[str]:
    return list(dict.fromkeys(["dtype", "ranks", "nodes", *(a for s in runs for a in s.run.axes)]))


def varying(cases: pd.DataFrame, names: Iterable[str], within: Sequence[str] = ()) -> list[str]:
    """The columns that differ among the cases, or among those that agree in `within`."""
    differ = [name for name in names if name in cases and cases[name].nunique(dropna=False) > 1]
    if not within or not differ:
        return differ
    counts = cases.groupby(list(within), dropna=False)[differ].nunique(dropna=False).max()
    return [name for name in differ if counts[name] > 1]


def apart_by(
    cases: pd.DataFrame, known: Sequence[str], names: Iterable[str], as_listed: bool = False
) -> list[str]:
    """Few columns that tell apart the cases that agree in `known`; the coarsest, or the first."""
    differ = varying(cases, names)
    chosen, groups = list(known), len(cases[list(known)].drop_duplicates())
    for name in differ if as_listed else sorted(differ, key=lambda name: cases[name].nunique()):
        if groups < len(cases) and (more := len(cases[[*chosen, name]].drop_duplicates())) > groups:
            chosen, groups = [*chosen, name], more
    return [name for name in differ if name in chosen]


def _part(name: str, value: Any) -> str:  # noqa: ANN401 - a cell of any column
    if not _is_set(value) or _UNSAID.get(name) == str(value):
        return ""
    if name in ("ranks", "nodes", "tokens", "experts", "redundant_experts"):
        noun = name[:-1].replace("_", " ")
        return words.counted(int(value), noun) if str(value).isdigit() and int(value) else ""
    if name == "micro_batches":
        return f"{words.short(value)} micro-batch{'' if str(value) == '1' else 'es'}"
    if name == "in_place":
        return "in place" if str(value) == "1" else "out of place"
    if name == "size_bytes":
        return words.size(value) if value else ""
    if name == "layout":
        return f"by {words.short(value)}"
    if name == "weight_dtype":
        return f"{words.short(value)} weights"
    if name == "topk":
        return f"top-{words.short(value)}"
    if name in _BARE:
        return words.short(value, 40)
    return f"{words.short(name, 20)} {words.short(value, 32)}"


def describe(case: "pd.Series[Any]", names: Iterable[str]) -> str:
    """Such as 'bf16, 8 ranks, in place'."""
    return ", ".join(filter(None, (_part(name, case.get(name)) for name in names)))
