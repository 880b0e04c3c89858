"""Dispatch and combine. The formula is that of ../moe_times.cpp."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import hypergeom
from solver import BARE, Array, Fit, Rows, Terms, bare, blend, leave_out, solve, spans, tell

FAMILIES = (("h100_sxm", "h200_sxm"), ("b200_sxm", "b300_sxm"), ("gb200", "gb300"))
NETWORK_GBS = 50
SMS = 132

WITHIN = {"latency_us": 10.0, "expert_ns": 10.0, "node_GBs": 400.0, "row_ns": 3.0, "overlap": 1.2}
ACROSS = {"latency_us": 10.0, "doubling_us": 2.0, "network_share": 0.9}


def leg_us(terms: Terms, rows: Rows) -> Array:
    def rate(name: str) -> float:
        return terms.get(name, np.inf) * 1e3

    latency = (
        terms["latency_us"]
        + terms.get("doubling_us", 0) * np.log2(rows["ranks"])
        + terms.get("expert_ns", 0) * rows["experts"] / 1e3
        + terms.get("channel_ns", 0) * rows["hidden"] / 1e3
    )
    link = rows["row_bytes"] * np.maximum(
        rows["node_rows"] / rate("node_GBs"),
        rows["network_rows"] / (rate("network_share") * NETWORK_GBS),
    )
    own_bytes = 2 * rows["tokens"] * rows["hidden"]
    moved = rows["node_rows"] + rows["network_rows"]
    work = link + terms.get("row_ns", 0) * moved / 1e3 + own_bytes / rate("token_GBs")
    blocks = np.ceil(rows["experts"] / np.ceil(rows["experts"] / SMS))
    work = blend(work, own_bytes / blocks / rate("block_GBs"), 1.5)
    return blend(latency, work, terms.get("overlap", 1))


def with_leg(rows: pd.DataFrame, leg: str, element_bytes: float) -> pd.DataFrame:
    row_bytes = rows["hidden"] * (element_bytes if leg == "dispatch" else 2)
    slowest = rows["network_rows"].where(rows["network_rows"] > 0, rows["node_rows"])
    return rows.assign(row_bytes=row_bytes, bytes=slowest * row_bytes)


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path).rename(columns={"tokens_per_rank": "tokens"})


def low_latency(folder: Path) -> pd.DataFrame:
    rows = read(folder / "deepep_low_latency.csv")
    rows = rows[(rows["series"] == "new") | (rows["nodes"] > 1)]
    to_rank = rows["tokens"] * rows["topk"] / rows["ranks"]
    local = rows["ranks"] / rows["nodes"]
    return rows.assign(
        node_rows=to_rank * (local - 1), network_rows=to_rank * (rows["ranks"] - local)
    )


def normal(folder: Path) -> pd.DataFrame:
    rows = read(folder / "deepep_normal.csv")
    # 20 multiprocessors are DeepEP's default. The source distrusts its rows of 64 ranks.
    rows = rows[(rows["sms"] == 20) & (rows["ranks"] < 64)]
    rows = rows[(rows["series"] == "new") | (rows["nodes"] > 1)]

    def tokens_to_one_of(parts: "pd.Series[int]") -> "pd.Series[float]":
        missed = hypergeom.pmf(0, rows["experts"], rows["experts"] // parts, rows["topk"])
        return rows["tokens"] * (1 - missed)

    return rows.assign(
        node_rows=(rows["ranks"] - rows["nodes"]) * tokens_to_one_of(rows["ranks"]),
        network_rows=(rows["nodes"] - 1) * tokens_to_one_of(rows["nodes"]),
        dispatch_us=rows["dispatch_us"] + rows["dispatch_notify_us"],
        combine_us=rows["combine_us"] + rows["combine_notify_us"],
    )


def fit_deepep(library: str, table: pd.DataFrame) -> Iterator[Fit]:
    low = library == "low_latency"
    within = WITHIN | ({"block_GBs": 10.0} if low else {"channel_ns": 0.5, "token_GBs": 400.0})
    across = ACROSS if low else ACROSS | {"node_GBs": 200.0, "overlap": 1.2}
    unseen: dict[str, tuple[list[Array], list[Array]]] = {"hidden": ([], []), "nodes": ([], [])}
    for leg in ("dispatch", "combine"):
        legs = with_leg(table, leg, 33 / 32).assign(time_us=table[f"{leg}_us"])
        parts = [(family, False) for family in FAMILIES] + [(FAMILIES[0], True)]
        for family, crosses in parts:
            rows = legs[legs["system"].isin(family) & ((legs["nodes"] > 1) == crosses)]
            column, start = ("nodes", across) if crosses else ("hidden", within)
            ratios = leave_out(column, leg_us, start, rows)
            unseen[column][0].append(ratios)
            unseen[column][1].append(leave_out(column, bare, BARE, rows))
            kernel = f"{library}_{leg}" + ("_across" if crosses else "")
            measured = spans(rows, "ranks", "tokens", "hidden")
            yield Fit(kernel, family, solve(leg_us, start, rows), ratios, measured)
    tell(f"DeepEP {library}, another hidden size", *unseen["hidden"])
    tell(f"DeepEP {library}, another node count", *unseen["nodes"])


def fit_nvl72(folder: Path) -> Iterator[Fit]:
    table = read(folder / "nvl72_alltoall.csv")
    table = table[table["kernel"] == "one_sided"]
    copies = np.minimum(table["topk"], table["ranks"]) * (1 - 1 / table["ranks"])
    table = table.assign(node_rows=table["tokens"] * copies, network_rows=0)
    start = {"latency_us": 10.0, "doubling_us": 2.0, "overlap": 1.2}
    start |= {"node_GBs": 700.0, "token_GBs": 3000.0}
    unseen, by_bare_fit = [], []
    for leg in ("dispatch", "combine"):
        rows = with_leg(table[table["phase"] == leg], leg, 9 / 16)
        unseen.append(leave_out("ranks", leg_us, start, rows))
        by_bare_fit.append(leave_out("ranks", bare, BARE, rows))
        measured = spans(rows, "ranks", "tokens", "hidden")
        yield Fit(f"nvl72_{leg}", ["gb200"], solve(leg_us, start, rows), unseen[-1], measured)
    tell("NVL72, another rank count", unseen, by_bare_fit)


def fit_legs(folder: Path) -> Iterator[Fit]:
    yield from fit_deepep("low_latency", low_latency(folder))
    yield from fit_deepep("normal", normal(folder))
    yield from fit_nvl72(folder)
