"""The experts' products. The formula is that of ../moe_times.cpp."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from solver import Array, Fit, Rows, Terms, blend, leave_out, solve, spans, tell

ROOFLINE = {"latency_us": 20.0, "memory_share": 0.8, "compute_share": 0.5, "overlap": 2.0}


def experts_us(terms: Terms, rows: Rows) -> Array:
    weights = 3 * rows["hidden"] * rows["intermediate"]
    computed = rows["tokens"] * rows["topk"]
    active = np.minimum(rows["experts"] / rows["ranks"], computed)
    reading = active * weights / (terms["memory_share"] * rows["memory_GBps"] * 1e3)
    multiplying = 2 * computed * weights / (terms["compute_share"] * rows["fp8_TFLOPS"] * 1e6)
    scanning = terms.get("scan_ns", 0) * rows["tokens"] * rows["ranks"] / 1e3
    return terms["latency_us"] + blend(reading, multiplying, terms["overlap"]) + scanning


def fit_experts(folder: Path) -> Iterator[Fit]:
    table = pd.read_csv(folder / "expert_compute.csv").rename(columns={"tokens_per_rank": "tokens"})
    # The other rows do not say how many rows each expert got. A plan counts that itself.
    table = table[table["routing"] == "uniform"].merge(pd.read_csv(folder / "systems.csv"))
    for phase, start in (("decode", ROOFLINE), ("prefill", ROOFLINE | {"scan_ns": 3.0})):
        unseen = []
        for system, rows in table[table["phase"] == phase].groupby("system"):
            unseen.append(leave_out("ranks", experts_us, start, rows))
            measured = spans(rows, "ranks", "tokens", "hidden")
            yield Fit(phase, [str(system)], solve(experts_us, start, rows), unseen[-1], measured)
        tell(f"Experts in {phase}, another rank count", unseen)
