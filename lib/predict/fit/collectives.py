"""NCCL's collectives. The formula is that of ../collective_times.cpp."""

import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from solver import (
    BARE,
    Array,
    Fit,
    Formula,
    Rows,
    Terms,
    bare,
    blend,
    leave_out,
    ratios,
    solve,
    spans,
    tell,
)

HOPPER = ("h100_sxm", "h200_sxm")
FAMILIES = (("a100_sxm",), HOPPER, ("b200_sxm", "b300_sxm", "gb200", "gb300"))
OPS = ("allreduce", "allgather", "reduce_scatter", "alltoall")

WITHIN = {"small.latency_us": 10.0, "small.GBs": 150.0, "small.overlap": 0.9}
WITHIN |= {"large.latency_us": 30.0, "large.GBs": 350.0, "large.overlap": 0.85}
#: Strong enough that the protocols do not trade places.
PULL = 0.2
#: Clusters differ far more in latency than in rate, so sizes from here on get their own range.
LARGE = 128 * 2**20

#: Healthy logs of Hopper nodes: the network's GB/s for each GPU, and what the log leaves unsaid.
#: No log states its network's rate; these are the sites' published ones.
LOGS = (
    ("nccl-tests/v2.17.8-h100x8-five-ops.log", 50, ""),
    ("nccl-tests/v2.17.8-h100-10node.log", 50, ""),
    ("pairwise/h100-10node-healthy/nccl_N2_G1_cnode3-002_cnode3-003.log", 50, ""),
    ("nccl-tests/v2.17.1-cscs-gh200-2node-fast.log", 25, ""),
    ("nccl-tests/debug-odissei-2node-allreduce-torn-row.log", 25, ""),
    ("nccl-tests/srun-label-aws-b.log", 50, "--ranks 16 --nodes 2 --op allreduce"),
)


def loads(op: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Adds what the operation takes: steps beyond a node's, hops, and bytes on a rank's links."""
    ranks, nodes, size = rows["ranks"], rows["nodes"], rows["size"]
    local = ranks / nodes
    steps, hops = 0 * ranks, nodes - 1
    if op == "allreduce":
        hops = np.log2(nodes)
        inside, across = 2 * (1 - 1 / local), 2 * (1 - 1 / nodes) / local
    elif op == "alltoall":
        inside, across = (local - 1) / ranks, 1 - 1 / nodes
    else:
        steps = ranks - local
        inside, across = (1 - 1 / ranks) * (local > 1), (1 - 1 / ranks) / local * (nodes > 1)
    return rows.assign(local=local, steps=steps, hops=hops, bytes=size * inside, sent=size * across)


def faster_protocol(terms: Terms, rows: Rows) -> Array:
    def on(protocol: str) -> Array:
        def term(name: str, absent: float = np.nan) -> float:
            return terms.get(f"{protocol}.{name}", absent)

        latency = term("latency_us") + term("hop_us", 0) * rows["hops"]
        latency += terms.get("step_us", 0) * rows["steps"]
        network = term("share", 1) * rows["network_GBs"]
        work = np.maximum(rows["bytes"] / term("GBs"), rows["sent"] / network) / 1e3
        return blend(latency, work, term("overlap"))

    return np.minimum(on("small"), on("large"))


def collective_us(pair: Terms, eight: Terms, network: Terms, rows: Rows) -> Array:
    step = {"step_us": max(eight["small.latency_us"] - pair["small.latency_us"], 0) / 6}
    on_pair, on_eight = (faster_protocol({**end, **network, **step}, rows) for end in (pair, eight))
    # Only all-reduces were logged with a count between the two, so this is their weight.
    local = np.maximum(rows["local"], 2)
    by_rate = np.log2(local / 2) / 2
    latency_share = np.minimum(eight["small.latency_us"] / on_eight, 1)
    weight = by_rate + ((local - 2) / 6 - by_rate) * latency_share
    return np.asarray(on_pair + (on_eight - on_pair) * weight)


def read_logs(folder: Path, program: str) -> pd.DataFrame:
    tables = []
    for name, network, hints in LOGS:
        with tempfile.TemporaryDirectory() as scratch:
            run = Path(scratch) / "run"
            command = [program, "import", str(folder / name), "--out", str(run), *hints.split()]
            subprocess.run(command, check=True, capture_output=True)
            table = pd.read_csv(run / "summary.csv")
        table = table[(table["status"] == "ok") & (table["in_place"] == 0)]
        table = table[["op", "ranks", "nodes", "size_bytes", "median_us"]]
        tables.append(table.assign(log=name, network_GBs=network, system=HOPPER[0]))
    return pd.concat(tables).rename(columns={"median_us": "time_us", "size_bytes": "size"})


def fit_within(table: pd.DataFrame) -> Iterator[Fit]:
    """Only 2 and 8 ranks were measured. To judge the fit, each is predicted from the other, with
    the change between the two that the other GPUs show. That is harder than what lies between."""
    unseen, by_bare_fit, fitted = [], [], []
    for op in OPS:
        of_op = loads(op, table[table["op"] == op])
        parts = {
            (family, ranks): of_op[of_op["system"].isin(family) & (of_op["ranks"] == ranks)]
            for family in FAMILIES
            for ranks in (2, 8)
        }
        terms = {key: solve(faster_protocol, WITHIN, rows, PULL) for key, rows in parts.items()}
        for family in FAMILIES:
            for ranks, seen in ((2, 8), (8, 2)):
                rows = parts[family, ranks]
                by = {key: ratios(faster_protocol, each, rows) for key, each in terms.items()}
                changes = [by[kin, ranks] / by[kin, seen] for kin in FAMILIES if kin != family]
                unseen.append(by[family, seen] * np.exp(np.log(changes).mean(axis=0)))
                fitted.append(by[family, ranks])
                by_bare_fit.append(ratios(bare, solve(bare, BARE, parts[family, seen]), rows))
            measured = spans(of_op[of_op["system"].isin(family)], "ranks", "size")
            for ranks in (2, 8):
                both = np.concatenate(unseen[-2:])
                yield Fit(f"{op}_{ranks}", family, terms[family, ranks], both, measured)
    tell("NCCL in a node, fitted rows", fitted)
    tell("NCCL in a node, 8 ranks from 2 and 2 from 8", unseen, by_bare_fit)


def with_known(formula: Formula, known: Terms, terms: Terms, rows: Rows) -> Array:
    return formula({**known, **terms}, rows)


def fit_across(table: pd.DataFrame, within: list[Fit]) -> Iterator[Fit]:
    large = {"large.hop_us": 50.0, "large.share": 0.8}
    small = {"small.hop_us": 10.0, "small.share": 0.2}
    hopper = {fit.kernel: fit.terms for fit in within if fit.systems == HOPPER}
    unseen, is_large = np.ones(0), np.ones(0, bool)
    for op in OPS:
        rows = loads(op, table[table["op"] == op])
        formula = partial(collective_us, hopper[f"{op}_2"], hopper[f"{op}_8"])
        if op == "allreduce":
            # It alone was logged at small sizes and on several clusters, so it gives the other
            # operations their small protocol and their range.
            terms = solve(formula, small | large, rows)
            small = {name: terms[name] for name in small}
            unseen = leave_out("log", formula, terms, rows)
            is_large = (rows.sort_values("log", kind="stable")["size"] >= LARGE).to_numpy()
        else:
            terms = small | solve(partial(with_known, formula, small), large, rows)
        measured = spans(rows, "ranks", "size")
        yield Fit(op, HOPPER, terms, unseen[~is_large], measured, unseen[is_large])
    tell("NCCL all-reduce across nodes, another cluster, small sizes", [unseen[~is_large]])
    tell("NCCL all-reduce across nodes, another cluster, large sizes", [unseen[is_large]])


def fit_collectives(data: Path, program: str) -> tuple[list[Fit], list[Fit]]:
    table = pd.read_csv(data / "measured/nccl_collectives.csv")
    table = table[table["library"] == "nccl"].rename(columns={"size_bytes": "size"})
    table = table.replace({"op": {"all_reduce": "allreduce", "all_gather": "allgather"}})
    table = pd.concat([table.assign(nodes=1, network_GBs=1), read_logs(data / "logs", program)])
    within = list(fit_within(table[table["nodes"] == 1]))
    return within, list(fit_across(table[table["nodes"] > 1], within))
