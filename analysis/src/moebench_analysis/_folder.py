"""Finds and reads the files of a run folder. Nothing here writes."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from ._journal import read_journal
from ._record import InputError, Record, read_hdf5
from ._text import read_table

FINDINGS = "health/findings.csv"
NODES = "health/nodes.csv"
#: A run up to this size stays in memory. A larger one is read again when needed.
_MOST_HELD_BYTES = 32 << 20


def _rank_files(run: Path) -> dict[int, Path]:
    try:
        paths = list((run / "raw").iterdir())
    except (FileNotFoundError, NotADirectoryError):
        paths = []
    except OSError as error:
        raise InputError(f"{run} cannot be read: {error.strerror}; check the folder") from error
    files: dict[int, Path] = {}
    # Where a rank has both, the HDF5 file is whole, since it got its name last.
    for path in sorted(paths, key=lambda path: (path.suffix == ".h5", path.name)):
        if match := re.fullmatch(r"rank([0-9]+)\.(h5|journal)", path.name):
            files[int(match[1])] = path
    if not files:
        cause = "is not a run: it has no raw/rank*.h5" if run.exists() else "does not exist"
        fix = "name the folder that moebench was given as --out"
        fix += ", and give logs to 'moebench import' first" * run.exists()
        raise InputError(f"{run} {cause}; {fix}")
    return dict(sorted(files.items()))


def _read_rank(path: Path) -> Record:
    if path.suffix == ".journal":
        try:
            return read_journal(path)
        except InputError:
            # Its rank may have converted it since the folder was listed.
            if not path.with_suffix(".h5").exists():
                raise
    return read_hdf5(path.with_suffix(".h5"))


def _gaps(present: list[int], ranks: int) -> str:
    edges = [-1, *(rank for rank in present if rank < ranks), ranks]
    spans = [(a + 1, b - 1) for a, b in zip(edges, edges[1:], strict=False) if b > a + 1]
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in spans)


def count_ranks(records: list[Record]) -> int:
    """The job's, from the first record's plan, or else from its cases."""
    return records[0].ranks or int(records[0].read("cases")["cases"]["ranks"].max(initial=0))


def read_ranks(run: Path) -> tuple[list[Record], list[str]]:
    """The run's records by rank, and a sentence for each file that is damaged or missing."""
    records, problems, held, released = [], [], 0, 0
    for rank, path in _rank_files(run).items():
        try:
            record = _read_rank(path)
            if record.rank != rank:
                raise InputError(f"{path} holds rank {record.rank}; give it its own name back")
            records.append(record)
            problems += [record.damage] if record.damage else []
            held += sum(table.nbytes for table in record.tables.values())
            while held > _MOST_HELD_BYTES and released < len(records):
                records[released].release()
                released += 1
        except InputError as error:
            problems.append(str(error))
    if not records:
        raise InputError(problems[0])
    # Any file may be the foreign one, so the run with the most files is kept.
    ids = {record.rank: record.environment.get("run_id") for record in records if record.ranks}
    main = next((run_id for run_id, _ in Counter(ids.values()).most_common(1)), None)
    own = [record for record in records if record.ranks and ids[record.rank] == main]
    # A journal whose plan is damaged does not say of which run it is.
    own += [record for record in records if not record.ranks]
    problems += [
        f"{record.path} is from another run than the file of rank {own[0].rank}; "
        "put the right one back"
        for record in records
        if ids.get(record.rank, main) != main
    ]
    if gaps := _gaps(sorted(record.rank for record in own), count_ranks(own)):
        problems.append(
            f"raw/ has no readable file of rank {gaps}; if nodes do not share the folder, "
            "copy their files into it"
        )
    return own, problems


def read_reduced(run: Path, records: list[Record]) -> Record | None:
    """summary.h5, if moebench made it from exactly these files."""
    total = total_of_totals = 0
    try:
        reduced = read_hdf5(run / "summary.h5")
        for record in records:
            data = record.path.read_bytes()
            sums = np.frombuffer(data + bytes(-len(data) % 8), "<u8").cumsum()
            total_of_totals += len(sums) * total + int(sums.sum())
            total += int(sums[-1])
    except (InputError, OSError):
        return None
    checksum = f"{total % 2**64} {total_of_totals % 2**64}"
    return reduced if reduced.environment.get("rank_files") == checksum else None


def _read_diagnosis(path: Path, columns: dict[str, type]) -> pd.DataFrame | None:
    try:
        return read_table(path)[list(columns)].astype(columns)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, KeyError) as error:
        raise InputError(
            f"{path} is not as moebench wrote it; 'moebench report' writes it again"
        ) from error


def read_findings(run: Path) -> pd.DataFrame | None:
    """The table that moebench's diagnosis wrote, or None if there is none."""
    rates = {"measured_GBs": float, "expected_GBs": float}
    return _read_diagnosis(
        run / FINDINGS, dict(kind=str, subject=str, peer=str, **rates, detail=str)
    )


def read_nodes(run: Path) -> pd.DataFrame | None:
    """Its verdict on each node, or None if there is none."""
    return _read_diagnosis(run / NODES, {"node": str, "verdict": str, "reason": str})
