"""A comparison, and the folder in which `moebench compare --out` stores one."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ._record import KEY, InputError
from ._text import prose_of, read_table, read_text

TABLE = "compare.csv"
CHANGES = ("slower", "faster", "same", "too noisy")
_NUMBERS = "ranks nodes size_bytes base_us new_us ratio ratio_low ratio_high".split()
_NO_AXES = {*KEY, *_NUMBERS, *"verdict note base_runs new_runs base_samples new_samples".split()}


@dataclass
class Comparison:
    title: str
    #: The rows of compare.csv.
    cases: pd.DataFrame
    #: Such as "REGRESSION: 50 slower, ...".
    verdict: str
    notes: list[str]

    @property
    def axes(self) -> list[str]:
        """The columns that may tell cases apart. Any that a later moebench adds are among them."""
        return ["dtype", "ranks", "nodes", *(n for n in self.cases.columns if n not in _NO_AXES)]

    @property
    def tolerance_percent(self) -> float | None:
        stated = re.search(r"tolerance of ([0-9]+(\.[0-9]+)?)%", self.verdict)
        return float(stated[1]) if stated else None


def verdict_on(cases: pd.DataFrame, tolerance: float | None, damaged: bool = False) -> str:
    """In the words of lib/tools/compare/report.cpp."""
    slower, faster, same, noisy, wrong, incomplete = (
        int((cases["verdict"] == name).sum()) for name in (*CHANGES, "wrong", "incomplete")
    )
    ratios = cases["ratio"][cases["ratio"] > 0]
    grades = {
        "WRONG DATA": wrong,
        "REGRESSION": slower,
        "INCOMPLETE": incomplete or damaged,
        "NOT COMPARED": ratios.empty,
        "UNDECIDED": 2 * noisy > len(ratios),
        "OK": True,
    }
    text = next(grade for grade, applies in grades.items() if applies)
    text += f": {slower} slower, {faster} faster, {same} same and {noisy} too noisy"
    text += "." if tolerance is None else f", at a tolerance of {tolerance:g}%."
    if len(ratios):
        mean = np.exp(np.log(ratios).mean())
        text += f" Geometric mean of new/base: {mean:.3f} over {_cases(len(ratios))}."
    if wrong or incomplete:
        text += f" The new side has {wrong} wrong and {incomplete} incomplete."
    if rest := len(cases) - len(ratios):
        text += f" {_cases(rest)} could not be compared."
    return text


def _cases(count: int) -> str:
    return f"{count} case{'' if count == 1 else 's'}"


def _read_cases(path: Path) -> pd.DataFrame:
    cases = read_table(path)
    if lacking := [name for name in (*KEY, "verdict", *_NUMBERS) if name not in cases]:
        raise ValueError(f"it has no column '{lacking[0]}'")
    for name in _NUMBERS:
        numbers = pd.to_numeric(cases[name], errors="coerce").astype(float)
        # Only what was measured may be empty, and only an interval may be endless.
        good = numbers.between(0, np.inf if name == "ratio_high" else 2.0**63)
        if name not in KEY:
            good |= cases[name] == ""
        if not good.all():
            row = int(good.argmin())
            raise ValueError(f"row {row + 2} has '{cases[name].iloc[row][:40]}' as its {name}")
        cases[name] = numbers.astype(np.uint64) if name in KEY else numbers
    if (unknown := cases["verdict"][cases["ratio"].notna() & ~cases["verdict"].isin(CHANGES)]).size:
        raise ValueError(f"row {unknown.index[0] + 2} has '{unknown.iloc[0][:40]}' as its verdict")
    return cases


def _title_of(page: str) -> str:
    """Without the folders that the two sides share, which would crowd out their names."""
    heading = re.match(r"# moebench: (.+)", page)
    title = re.sub(r"\\(.)", r"\1", heading[1]) if heading else ""
    return re.sub(r"^([^,]*/)([^,]+ against )\1([^,]+)$", r"\2\3", title)


def read_comparison(path: Path) -> Comparison:
    """`path` is the table. The page beside it has the tolerance and moebench's advice."""
    page = path.with_suffix(".md")
    try:
        cases, text = _read_cases(path), read_text(page)
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}") from error
    except ValueError as error:
        raise InputError(
            f"{path} is not as moebench wrote it: {error}; 'moebench compare --out' writes it again"
        ) from error
    title = _title_of(text) or path.absolute().parent.name
    if (opening := prose_of(text)) and re.match(r"[A-Z][A-Z ]+: ", opening[0]):
        return Comparison(title, cases, opening[0], opening[1:])
    note = f"{page.name} is absent or damaged, so the verdict is counted from {path.name}."
    return Comparison(title, cases, verdict_on(cases, None), [note])
