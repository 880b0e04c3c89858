"""The aggregate bandwidth of concurrent copies."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from . import style, words
from .bars import Bar, draw_bars, height_for
from .shown import Shown, describe, gather, sound, varying


def charts(runs: Sequence[Shown]) -> style.Charts:
    cases = sound(gather(s.cases("p2p", "pattern").join(s.run.fact("edges")) for s in runs))
    if cases.empty:
        return
    # Each kind of pattern at its largest size; a log has one for every size.
    largest = cases.groupby(["run", "backend", "pattern"])["size_bytes"].transform("max")
    cases = cases[cases["size_bytes"] == largest]
    cases = cases.iloc[np.argsort(pd.factorize(cases["pattern"])[0], kind="stable")]
    variants = ["numa", "route", "mode", "node", "log", "size_bytes"]
    told = ["pattern", "backend", *varying(cases, variants)]
    bars = []
    for _, case in cases.iterrows():
        work = np.fmax(case["edges"] * case["algbw_GBs"], case["busbw_GBs"]) * case["median_us"]
        times = case[["median_us", "ci_low_us", "ci_high_us"]]
        rate, high, low = (work / time if time else np.nan for time in times)
        if rate > 0:
            label = runs[case["run"]].titled(describe(case, told))
            bars.append(Bar(label, case["backend"], rate, low, high, run=case["run"]))
    if not bars:
        return
    chart = style.chart(
        "p2p patterns",
        "p2p: concurrent patterns",
        "All edges of a pattern run at once. Medians with their 95% intervals.",
        [runs[i] for i in cases["run"].unique()],
        height_for(len(bars)),
    )
    draw_bars(chart.figure.add_subplot(xlabel="aggregate bandwidth (GB/s)"), bars, words.number)
    yield chart
