"""What a reader must know about a run before looking at any figure."""

from dataclasses import dataclass

import pandas as pd

from .._folder import FINDINGS
from . import style, words
from .shown import Shown, describe

NOT_JUDGED = "SPEED NOT JUDGED"


@dataclass
class Verdict:
    #: Such as OK, SLOW or WRONG DATA.
    grade: str
    summary: str
    #: Lists of sentences under their headings.
    lists: dict[str, list[str]]
    #: Whether its speed was held against anything, without which an OK is only about the data.
    judged: bool


def _where(shown: Shown) -> str:
    run = shown.run
    if run.imported:
        return f"imported from {shown.setting('imported')}"
    hosts = run.environment["host"].nunique() if "host" in run.environment else 1
    return f"{words.counted(run.ranks, 'rank')} on {words.counted(hosts, 'host')}"


def _failures(shown: Shown, status: str, most: int) -> list[str]:
    cases = shown.run.cases[shown.run.cases["status"] == status]
    told = ["backend", "dtype", "size_bytes", *shown.run.axes]
    lines = [
        f"{case['benchmark']} {case['op']} on {describe(case, told)}: {case['note']}"
        for _, case in cases.head(most).iterrows()
    ]
    return lines + [f"… and {len(cases) - most:,} more."] * (len(cases) > most)


def _caveats(shown: Shown) -> list[str]:
    run, cases = shown.run, shown.run.cases
    notes = [shown.setting("gpu_finding")]
    for name in map(str, run.environment.columns):
        route, _, path = name.removeprefix("choice.").partition(".fallback.")
        if name.startswith("choice.") and path:
            notes.append(f"{route} fell back from {path}: {run.environment[name].dropna().iloc[0]}")
    shared = "cores_shared" in run.environment and (run.environment["cores_shared"] == "1").any()
    if shared and not shown.setting("warning.cores"):
        notes.append("Ranks share cores, so times include waiting for one.")
    if cases["ranks_per_node"].notna().any():
        notes.append("Nodes are virtual (--ranks-per-node): those of one host share no network.")
    if (cases["cache"] == "warm").any():
        notes.append("Inputs stayed the same (--cache warm), which flatters small sizes.")
    if shown.setting("check") == "first":
        notes.append("Only the first sample of each case was checked (--check first).")
    noted = cases[cases["status"].isin(["ok", "skipped"]) & (cases["note"] != "")]
    for (status, note), own in noted.groupby(["status", "note"], sort=False):
        count = words.counted(len(own), "skipped case" if status == "skipped" else "case")
        notes.append(f"{count} on {', '.join(own['backend'].unique())}: {note}")
    return [note for note in notes if note]


def _tested_links(shown: Shown) -> bool:
    return ("health", "copy") in shown.tests or "hosts" in shown.run.axes


def _diagnosable(shown: Shown) -> bool:
    return _tested_links(shown) or any(benchmark == "node" for benchmark, _ in shown.tests)


def unjudged(nodes: pd.DataFrame) -> "pd.Series[bool]":
    """The rows of nodes.csv that are good only as far as is known."""
    return nodes["reason"].str.contains("speed not judged", regex=False)


def _nodes_judged(shown: Shown) -> bool:
    nodes = shown.run.nodes
    return nodes is not None and len(nodes) > 0 and not unjudged(nodes).any()


def _judged(shown: Shown) -> bool:
    run = shown.run
    if style.marks(shown) or (run.findings is not None and not _nodes_judged(shown)):
        return False
    others = [own for key, own in shown.tests.items() if key[0] not in ("health", "node")]
    if not others:
        return _nodes_judged(shown)
    return any(run.cases["expected_us"][own].notna().any() for own in others)


def health_note(shown: Shown) -> str:
    """What the run's findings table, or the lack of one, says."""
    run = shown.run
    if run.findings is not None:
        count = words.counted(len(run.findings), "finding") if len(run.findings) else "No findings"
        stale = " It may be older than the journals; 'moebench report' renews it."
        return f"{count} in {FINDINGS}." + (stale if run.journals else "")
    if _diagnosable(shown):
        return (
            f"The nodes were tested, but {FINDINGS} is absent or unreadable, so their health is "
            f"not known here. Run 'moebench report {run.path}' and plot again."
        )
    return f"There is no {FINDINGS}: this run did not judge its links."


def verdict_of(shown: Shown, all_well: str) -> Verdict:
    """`all_well` is the grade of a run with nothing against it."""
    run = shown.run
    counts = run.cases["status"].value_counts()
    verdicts = set() if run.nodes is None else set(run.nodes["verdict"])
    grades = {
        "WRONG DATA": "wrong" in counts,
        "UNHEALTHY": "drain" in verdicts or (run.findings is not None and len(run.findings) > 0),
        "INCOMPLETE": "incomplete" in counts or bool(run.problems),
        "SLOW": bool(run.slow),
        "NOT DIAGNOSED": _diagnosable(shown) and run.findings is None,
        "UNDECIDED": bool(verdicts - {"good"}),
        NOT_JUDGED: run.findings is not None and not _nodes_judged(shown),
        all_well: True,
    }
    tally = [f"{counts[s]:,} {s}" for s in ("wrong", "incomplete", "ok", "skipped") if s in counts]
    troubles = list(run.problems)
    if ended := shown.setting("ended"):
        troubles.insert(0, f"The run ended early: {ended}")
    if run.journals:
        count = words.counted(len(run.journals), "rank")
        troubles.append(f"{count} left only a journal: the run was killed, or is still going.")
    settings = run.environment.iloc[0]
    lists = {
        "Problems": troubles,
        "Wrong data": _failures(shown, "wrong", 20),
        "Incomplete": _failures(shown, "incomplete", 5),
        "Warnings": [v for k, v in settings.items() if str(k).startswith("warning.") and v],
        "Notes": [f"{mark}: {style.NO_SPEEDS}." for mark in style.marks(shown)] + _caveats(shown),
    }
    grade, judged = next(grade for grade, applies in grades.items() if applies), _judged(shown)
    summary = f"{words.counted(len(run.cases), 'case')} ({', '.join(tally) or 'none'})"
    return Verdict(
        grade,
        f"{summary}; {_where(shown)}" + "; speed not judged" * (grade == "OK" and not judged),
        {heading: lines for heading, lines in lists.items() if lines},
        judged,
    )
