"""The pair matrices of p2p, of health, and of imported logs of node pairs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from .._record import Integers
from . import hosts, rails, style, words
from .matrix import Matrix, Span, draw_matrix
from .shown import Shown, describe, varying

_MOST_RANKS = 64
_MOST_FIGURES = 16
_MOST_NAMED = 5
#: As in summary.md. Latency varies more from core to core, without anything being wrong.
_SLOWER = {"copy": 1.25, "latency": 2.0}
#: What tells the matrices of a back end apart.
_VARIANTS = ["route", "mode", "node", "log", "repeat"]


def _fill(count: int, rows: Integers, columns: Integers, values: "pd.Series[float]") -> np.ndarray:
    medians = values.groupby(rows * count + columns).median()
    cells = np.full(count * count, np.nan)
    cells[medians.index.to_numpy()] = medians.to_numpy()
    return cells.reshape(count, count)


def _cells(rows: Integers, columns: Integers, chosen: np.ndarray) -> list[tuple[Span, Span]]:
    pairs = zip(rows[chosen].tolist(), columns[chosen].tolist(), strict=True)
    return [((row, row), (column, column)) for row, column in pairs]


def _mark_findings(shown: Shown, matrix: Matrix, spans: dict[str, Span]) -> str:
    """Returns what the caption says about the marks."""
    findings = shown.run.findings
    if findings is None:
        return "Nothing is marked, since the run has no health/findings.csv."
    for kind, subject, peer in findings[["kind", "subject", "peer"]].itertuples(index=False):
        if kind in ("slow_link", "failed_link", "wrong_data") and {subject, peer} <= spans.keys():
            marks = matrix.boxed if kind == "slow_link" else matrix.crossed
            marks += [(spans[subject], spans[peer]), (spans[peer], spans[subject])]
        elif kind in ("slow_node", "slow_rank") and subject in spans:
            matrix.blamed.append(spans[subject])
    matrix.slow_switches = shown.blamed("slow_switch")
    shared = [
        *(f"the uplink of {name}" for name in matrix.slow_switches),
        *shown.blamed("slow_rail"),
    ]
    return (
        "The marks are the findings of health/findings.csv, over all back ends and sizes."
        + f" Slow, with no mark for each link: {words.short(', '.join(shared), 200)}."
        * bool(shared)
        + hosts.colour_note(matrix.colours)
    )


def _of_ranks(shown: Shown, cases: pd.DataFrame) -> style.Chart:
    first = cases.iloc[0]
    health, latency = first["benchmark"] == "health", first["op"] == "latency"
    src, dst = (cases[end].to_numpy(np.int64) for end in ("src", "dst"))
    places = hosts.places_of(shown, np.union1d(src, dst).tolist())
    nodes = places["node"].to_numpy()
    by_node = len(places) > _MOST_RANKS and nodes.max() > 0
    position = nodes if by_node else np.arange(len(places))
    heads = places.groupby("node").first() if by_node else places
    names = list(heads["name" if by_node else "label"])
    noun = "node" if len(heads) == nodes.max() + 1 else "rank"
    one, other = places.index.get_indexer(pd.Index(src)), places.index.get_indexer(pd.Index(dst))
    rows, columns = position[one], position[other]

    times = cases["median_us"].where(cases["status"] == "ok")
    rates = cases["busbw_GBs"].fillna(cases["algbw_GBs"])
    values = times if latency else rates.where(times > 0)
    cells = _fill(len(names), rows, columns, values)
    # Links within a node are often many times as fast, and would hide a fault of the network.
    groups = nodes if health and not by_node and nodes.max() > 0 else np.arange(len(names))
    apart = cells[groups[:, None] != groups]
    matrix = Matrix(cells, noun, names, apart[np.isfinite(apart)], switches=[*heads["switches"]])
    if health:
        matrix.colours = hosts.verdict_colours(shown, heads["host"])
        matrix.values = np.fmin(cells, cells.T)
        spans = {
            f"rank {rank}": (at, at)
            for rank, at in zip(places.index, position.tolist(), strict=True)
        }
        for name, at in zip(places["name"], position.tolist(), strict=True):
            spans[name] = (spans.get(name, (at, at))[0], at)
        caption = "Copies in both directions at once, before any retest. "
        caption += _mark_findings(shown, matrix, spans)
        slow = "slow link"
    else:
        numa = pd.factorize(places["numa"])[0]
        kinds = np.where(nodes[one] != nodes[other], 0, np.where(numa[one] != numa[other], 1, 2))
        slower = _SLOWER[first["op"]]
        ratios = (times / times.groupby(kinds).transform("median")).to_numpy()
        matrix.boxed = _cells(rows, columns, ratios > slower)
        matrix.crossed = _cells(rows, columns, (cases["status"] == "wrong").to_numpy())
        slow = f"over {slower:g} times the median time of its kind"
        caption = (
            f"{words.counted(len(matrix.boxed), 'outlier')} among "
            f"{words.counted(times.count(), 'directed pair')}. A pair is compared with its kind: "
            "between nodes, between NUMA nodes, or inside one."
        )
        worst = np.argsort(-ratios)[: min(len(matrix.boxed), _MOST_NAMED)]
        caption += "".join(
            f" From {places['label'][src[i]]} to {places['label'][dst[i]]} it takes "
            f"{words.number(ratios[i])} times as long."
            for i in worst
        )
    if by_node:
        caption += " A cell is the median of the rank pairs of two nodes, and has the marks of any."
    what = f"{first['benchmark']} {first['op']}"
    told = describe(first, ["backend", *_VARIANTS, "size_bytes"])
    title = shown.titled(f"{what} between {matrix.noun}s: {told}")
    chart = style.chart(
        shown.titled(f"pairs {what} {told}"), title, caption, [shown], _height(names)
    )
    quantity = "latency (µs)" if latency else "bandwidth (GB/s)"
    draw_matrix(chart.figure, matrix, quantity, slow, high_is_good=not latency)
    return chart


def _height(names: list[str]) -> float:
    return float(np.clip(1.8 + 0.32 * len(names), 2.8, 6.4)) + 0.04 * min(max(map(len, names)), 32)


def _of_logs(shown: Shown) -> Iterator[style.Chart]:
    cases = shown.run.cases
    if "hosts" not in cases:
        return
    cases = cases[(cases["hosts"].str.count(",") == 1) & (cases["status"] != "skipped")]
    rates = cases.groupby("hosts")["busbw_GBs"].mean()
    if len(rates) < 2:
        return
    ends = [str(pair).split(",") for pair in rates.index]
    lines = (line.partition("\t") for line in shown.setting("host_switches").splitlines())
    switches = defaultdict(str, {host: path for host, _, path in lines})
    names = hosts.in_order(host for pair in ends for host in pair)
    names.sort(key=lambda name: hosts.natural(switches[name]))
    spans = {name: (i, i) for i, name in enumerate(names)}
    rows, columns = np.array([[spans[host][0] for host in pair] for pair in ends]).T
    cells = _fill(len(names), rows, columns, rates)
    matrix = Matrix(np.fmin(cells, cells.T), "node", names, rates.dropna().to_numpy())
    matrix.switches = [switches[name] for name in names]
    matrix.colours = hosts.verdict_colours(shown, names)
    caption = "The mean over all rows of a pair's logs. " + _mark_findings(shown, matrix, spans)
    title = shown.titled(f"logs of {len(rates):,} pairs among {len(names):,} nodes")
    chart = style.chart(shown.titled("pairs of nodes"), title, caption, [shown], _height(names))
    draw_matrix(chart.figure, matrix, "bus bandwidth (GB/s)", "slow link", high_is_good=True)
    yield chart


def _matrices(shown: Shown) -> Iterator[pd.DataFrame]:
    """The cases of each matrix: a back end's first tests at its largest size."""
    for benchmark, op in (("health", "copy"), ("p2p", "copy"), ("p2p", "latency")):
        cases = shown.cases(benchmark, op)
        keep = cases["src"].notna() & cases["dst"].notna()
        if "retest" in cases:
            keep &= cases["retest"] == ""
        # Most cases are of other sizes, so they go before any column is copied.
        sizes = cases["size_bytes"].where(keep & (cases["median_us"] > 0))
        shown_size = sizes.groupby(cases["backend"]).transform("min" if op == "latency" else "max")
        cases = cases[keep & (cases["size_bytes"] == shown_size)]
        for _, own in cases.groupby(["backend", *varying(cases, _VARIANTS)], sort=False):
            # Logs of one pair make no matrix.
            if not shown.run.imported or varying(own, ["src", "dst"]):
                yield own


def charts(runs: Sequence[Shown]) -> style.Charts:
    most = max(3, _MOST_FIGURES // len(runs))
    for shown in runs:
        yield from _of_logs(shown)
        matrices = list(_matrices(shown))
        for cases in matrices[:most]:
            yield _of_ranks(shown, cases)
            if cases["benchmark"].iloc[0] == "health":
                yield from rails.charts(shown, cases)
        if len(matrices) > most:
            yield shown.titled(f"{len(matrices) - most} more matrices are left out.")
