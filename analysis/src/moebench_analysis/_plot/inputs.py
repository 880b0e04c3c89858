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
from .._text import read_table
from .shown import Shown, name_runs


@dataclass
class Inputs:
    runs: list[Shown]
    #: What the page is about, if that is more than its runs.
    subject: Comparison | Plan | None = None
    #: A sentence for each run of a job that could not be read.
    left_out: list[str] = field(default_factory=list)


def _stored_file(path: Path) -> Path | None:
    """The plan or the comparison that `path` is or holds."""
    if os.path.isfile(path):
        return path if path.suffix == ".json" or path.name == TABLE else None
    found = [path / name for name in (PLAN, TABLE) if os.path.isfile(path / name)]
    if len(found) > 1:
        raise InputError(f"{path} holds both {PLAN} and {TABLE}; name the file to draw")
    return found[0] if found else None


def _runs_of_job(folder: Path) -> list[Path]:
    """Those of jobscripts/moe_scaling.sbatch, given its folder or the report of all its runs."""
    sizes = [path for path in folder.glob("nodes-*") if re.fullmatch(r"nodes-[0-9]+", path.name)]
    if any(os.path.isdir(path / "raw") for path in sizes):
        return sorted(sizes, key=lambda path: int(path.name.removeprefix("nodes-")))
    try:
        names = read_table(folder / "summary.csv")["run"].unique()
    except (OSError, ValueError, KeyError):
        return []
    runs = [folder.resolve().parent / Path(name).name for name in names]
    if not any(os.path.isdir(run / "raw") for run in runs):
        raise InputError(
            f"{folder} holds the tables of several runs, but their samples are not beside it; "
            "name the runs' own folders, or the whole folder of the job"
        )
    return runs


def read_inputs(paths: Sequence[Path]) -> Inputs:
    # What is named twice is drawn once.
    runs: dict[Path, Run] = {}
    stored: dict[Path, Path] = {}
    left_out: list[str] = []
    for path in {path.resolve(): path for path in paths}.values():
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
    if not stored and len(shown) == 2:
        base, new = shown
        inputs.subject = compare_runs(base.run, new.run, f"{new.name} against {base.name}")
    return inputs
