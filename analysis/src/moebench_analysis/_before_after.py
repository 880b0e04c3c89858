"""Compares two runs by their medians, and leaves finer statistics to `moebench compare`."""

import numpy as np
import pandas as pd

from ._comparison import Comparison, verdict_on
from ._record import KEY
from ._run import Run

_TOLERANCE_PERCENT = 5
#: A case is the same only if its interval rules out this much more than the tolerance.
_SAME_MARGIN = 0.05
#: Noise seldom doubles a time, so such a change counts even where too few samples give no interval.
_BEYOND_NOISE = 2
#: What other tools' logs may not say, and how it then reads.
_UNSTATED = {"nodes": 0, "cache": "", "graph": "", "hosts": ""}
#: A run that names no layout or route has these.
_DEFAULTS = {"layout": "expert", "route": "alltoall"}
_TIMES = ["samples", "median_us", "ci_low_us", "ci_high_us"]


def _keys(run: Run, axes: list[str]) -> pd.DataFrame:
    texts = run.cases.reindex(columns=axes).astype("string").fillna("")
    for name in _DEFAULTS.keys() & axes:
        texts[name] = texts[name].replace(_DEFAULTS[name], "")
    return run.cases[list(KEY)].join(texts)


def _partners(base: pd.DataFrame, new: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """The cases, as `base` and `new`, that agree in these columns and leave no choice."""
    left, right = (
        keys[names].drop_duplicates(keep=False).rename_axis(side).reset_index()
        for side, keys in (("base", base), ("new", new))
    )
    return left.merge(right, on=names)[["base", "new"]]


def _pairs(base: pd.DataFrame, new: pd.DataFrame, imported: list[bool]) -> pd.DataFrame:
    """Equal keys, and then those that differ only in what an import left unsaid."""
    equal = _partners(base, new, list(base.columns))
    rest = [base.drop(equal["base"].to_numpy()), new.drop(equal["new"].to_numpy())]
    near = _partners(rest[0], rest[1], [name for name in base.columns if name not in _UNSTATED])
    for name in _UNSTATED.keys() & base.columns:
        left, right = base[name].to_numpy()[near["base"]], new[name].to_numpy()[near["new"]]
        unsaid = imported[0] & (left == _UNSTATED[name]) | imported[1] & (right == _UNSTATED[name])
        near = near[(left == right) | unsaid]
    return pd.concat([equal, near])


def _side(run: Run, cases: list[int]) -> pd.DataFrame:
    """The status and times of these cases. One that the run lacks, -1, counts as skipped."""
    own = run.cases
    table = own[_TIMES].where((own["status"] == "ok") & (own["median_us"] > 0))
    table = table.assign(status=own["status"]).reindex(cases).reset_index(drop=True)
    return table.fillna({"status": "skipped"})


def _judged(base: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """The columns of compare.csv that hold times and verdicts."""
    ratio = new["median_us"] / base["median_us"]
    low, high = new["ci_low_us"] / base["ci_high_us"], new["ci_high_us"] / base["ci_low_us"]
    # A log's one value has no interval and is taken as it is, as `moebench compare` does.
    doubt = np.where((base["samples"] == 1) | (new["samples"] == 1), 1, _BEYOND_NOISE)
    least, most = low.fillna(ratio / doubt), high.fillna(ratio * doubt)
    allowed = 1 + _TOLERANCE_PERCENT / 100 + 1e-12
    was, now = base["status"], new["status"]
    verdicts = {
        "wrong": now == "wrong",
        "incomplete": now == "incomplete",
        "only in base": now == "skipped",
        "only in new": was == "skipped",
        "base wrong": was == "wrong",
        "base incomplete": was == "incomplete",
        "no time": ratio.isna(),
        "slower": least > allowed,
        "faster": 1 / most > allowed,
        "too noisy": np.fmax(most, 1 / least) > allowed + _SAME_MARGIN,
    }
    verdict = np.select(list(verdicts.values()), list(verdicts), "same")
    times = {"base_us": base["median_us"], "new_us": new["median_us"], "ratio": ratio}
    return pd.DataFrame({"verdict": verdict, **times, "ratio_low": low, "ratio_high": high})


def compare_runs(base: Run, new: Run, title: str) -> Comparison | None:
    """None if no case ran in both, or if only one of them ran on a simulated or shared GPU."""
    if (base.simulated, base.shared_gpu) != (new.simulated, new.shared_gpu):
        return None
    stated = (n for run in (base, new) for n in run.axes if run.cases[n].dropna().ne("").any())
    axes = [name for name in dict.fromkeys(stated) if name != "thread_level"]
    base_keys, new_keys = _keys(base, axes), _keys(new, axes)
    pairs = _pairs(base_keys, new_keys, [base.imported, new.imported])
    only_new = new_keys.drop(pairs["new"].to_numpy())
    partners = pairs.set_index("base")["new"].reindex(base_keys.index, fill_value=-1)
    before = _side(base, [*base_keys.index, *[-1] * len(only_new)])
    after = _side(new, [*partners, *only_new.index])
    ran_before, ran_after = before["status"] != "skipped", after["status"] != "skipped"
    if not (ran_before & ran_after).any():
        return None

    keys = pd.concat([base_keys, only_new], ignore_index=True)
    cases = keys.join(_judged(before, after))[ran_before | ran_after]
    if (np.fmin(before["samples"], after["samples"])[ran_before & ran_after] == 1).all():
        how = "A side has a single value for each case, so any change beyond the tolerance counts."
    else:
        how = (
            "A change counts here if the 95% intervals of the two medians lie further apart than "
            "the tolerance; with too few samples for an interval, it must be more than twofold."
        )
    more = (
        "'moebench compare' tests the samples, and takes repeated runs to show the spread between "
        "them, so its verdict may differ. To see that here, draw the folder of its --out."
    )
    verdict = verdict_on(cases, _TOLERANCE_PERCENT, bool(new.problems))
    return Comparison(title, cases, verdict, [how, more])
