"""Tells what the named folders are: runs, a scaling job, a comparison or a plan."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .._before_after import compare_runs
from .._comparison import TABLE, Comparison, read_comparison
from .._plan import PLAN, Plan, read_plan
from .._record import InputError
from .._run import Run, load
from .shown import Shown, name_runs


@dataclass
class Inputs:
    runs: list[Shown]
    #: What the page is about, if that is more than its runs.
    subject: Comparison | Plan | None = None
    #: A sentence for each run of a job that could not be read.
    left_out: list[str] = field(default_factory=list)
    #: Whether two runs were named that could not be compared.
    unmatched: bool = False


def _stored_file(path: Path) -> Path | None:
    """The plan or the comparison that `path` is or holds."""
    if os.path.isfile(path):
        return path if path.suffix == ".json" or path.name == TABLE else None
    found = [path / name for name in (PLAN, TABLE) if os.path.isfile(path / name)]
    if len(found) > 1:
        raise InputError(f"{path} holds both {PLAN} and {TABLE}; name the file to draw")
    return found[0] if found else None


def _runs_of_job(folder: Path) -> list[Path]:
    """Those of jobscripts/moe_scaling.sbatch, given its folder or the report `all` in it."""
    # The report has folders of the same names, with tables but no samples.
    for job in (folder, *[folder.resolve().parent] * (folder.resolve().name == "all")):
        sizes = [path for path in job.glob("nodes-*") if re.fullmatch(r"nodes-[0-9]+", path.name)]
        if os.path.isdir(folder) and any(os.path.isdir(size / "raw") for size in sizes):
            return sorted(sizes, key=lambda path: int(path.name.removeprefix("nodes-")))
    return []


def read_inputs(paths: Sequence[Path]) -> Inputs:
    # What is named twice is drawn once.
    runs: dict[Path, Run] = {}
    stored: dict[Path, Path] = {}
    left_out: list[str] = []
    named = {path.resolve(): path for path in paths}
    for path in named.values():
        # A run stays a run, whatever else was stored in its folder.
        is_run = os.path.isdir(path / "raw")
        if not is_run and (file := _stored_file(path)):
            stored[file.resolve()] = file
        elif not is_run and (job := _runs_of_job(path)):
            for run in job:
                try:
                    runs[run.resolve()] = load(run)
                except InputError as error:
                    # A size that failed must not cost the others their place.
                    left_out.append(f"Left out: {error}.")
        else:
            runs[path.resolve()] = load(path)
    if left_out and not runs:
        raise InputError(left_out[0].removeprefix("Left out: "))
    if len(stored) > 1:
        first, second, *_ = stored.values()
        raise InputError(f"{first} and {second} each need a page of their own; name one at a time")

    shown = name_runs(list(runs.values()))
    inputs = Inputs(shown, left_out=left_out)
    for file in stored.values():
        inputs.subject = read_comparison(file) if file.name == TABLE else read_plan(file)
    if len(named) == 2 and list(named) == list(runs):
        base, new = shown
        inputs.subject = compare_runs(base.run, new.run, f"{new.name} against {base.name}")
        inputs.unmatched = inputs.subject is None
    return inputs
