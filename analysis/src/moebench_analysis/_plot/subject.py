"""What a page says first when it is about a comparison or a plan."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from .._comparison import CHANGES, Comparison
from .._plan import Plan
from . import ratios, style, words
from .markup import Markup, folded, table, tag
from .shown import apart_by, describe, varying

_MOST_ROWS = 500


@dataclass
class Subject:
    title: str
    grade: str
    #: The answer, a paragraph each.
    answers: list[str]
    #: Lists of sentences under their headings.
    lists: dict[str, list[str]]
    details: list[Markup] = field(default_factory=list)
    marks: list[str] = field(default_factory=list)


def _worst_first(cases: pd.DataFrame) -> pd.DataFrame:
    order = ["wrong", "slower", "incomplete", "faster", "too noisy", "same"]
    places = cases["verdict"].map({name: i for i, name in enumerate(order)}).fillna(len(order))
    change = np.abs(np.log(cases["ratio"].where(cases["ratio"] > 0)))
    return cases.iloc[np.lexsort((-change, places))]


def _of_comparison(comparison: Comparison) -> Subject:
    every = comparison.cases
    cases = _worst_first(every)
    told = apart_by(every, ["benchmark", "op", "backend", "size_bytes"], comparison.axes)
    grade, _, counts = comparison.verdict.partition(": ")
    answers = [counts]
    for verdict, noun in (("slower", "slowdown"), ("faster", "speed-up")):
        for _, case in cases[(cases["verdict"] == verdict) & (cases["ratio"] > 0)][:1].iterrows():
            answers.append(
                f"The largest {noun} is {words.times(max(case['ratio'], 1 / case['ratio']))}, from "
                f"{words.time(case['base_us'])} to {words.time(case['new_us'])}, in "
                f"{case['benchmark']} {describe(case, ['op', 'backend', 'size_bytes', *told])}."
            )
    numeric = ["size", "base", "new", "new/base", "interval"]
    rows = [
        (
            f"{case['benchmark']} {case['op']}",
            case["backend"],
            case["verdict"],
            words.size(case["size_bytes"]),
            words.time(case["base_us"]),
            words.time(case["new_us"]),
            words.number(case["ratio"]),
            " to ".join(filter(None, map(words.number, (case["ratio_low"], case["ratio_high"])))),
            "; ".join(filter(None, (describe(case, told), case.get("note")))),
        )
        for _, case in cases.head(_MOST_ROWS).iterrows()
    ]
    count = words.counted(len(cases), "case")
    summary = count if len(rows) == len(cases) else f"{len(rows):,} of {count}"
    columns = ["case", "back end", "verdict", *numeric, "axes and note"]
    others = every["verdict"][~every["verdict"].isin(CHANGES)].value_counts()
    lists = {
        "Not compared": [f"{words.counted(n, 'case')}: {why}" for why, n in others.items()],
        "Notes": comparison.notes,
    }
    details = [folded(f"{summary}, the worst first", table(columns, rows, numeric))]
    return Subject(comparison.title, grade, answers, lists, details, ratios.marks(comparison))


def _plan_answers(plan: Plan) -> list[str]:
    rows = plan.rows
    if plan.recommendations:
        return plan.recommendations
    told = ["ranks", *varying(rows, ["model", "tokens", "dtype", "redundant_experts", "route"])]
    if chosen := [
        describe(row, told) for _, row in rows[rows["recommended"].fillna(False)].iterrows()
    ]:
        return [f"Recommendation: {choice}." for choice in chosen]
    if systems := ", ".join(filter(None, rows["system"].unique())):
        return [f"These times are predicted for {systems}."]
    return [
        "These times are floors: they leave out latency, kernels and congestion. "
        "Give 'moebench plan' a --system for predicted times and a recommendation."
    ]


def _of_plan(plan: Plan) -> Subject:
    reasons = dict.fromkeys(reason for own in plan.rows["extrapolation"] for reason in own)
    lines = (tag("span", line) for line in plan.text.strip().splitlines())
    text = folded("The whole plan, as it was printed", tag("pre", *lines))
    lists = {"Notes": plan.caveats, "Where it extrapolates": list(reasons)}
    return Subject(plan.name, style.PREDICTED, _plan_answers(plan), lists, [text] * bool(plan.text))


def subject_of(source: Comparison | Plan) -> Subject:
    return _of_plan(source) if isinstance(source, Plan) else _of_comparison(source)
