"""What only a run's report holds: the times expected of its hardware, and the verdict on them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from ._record import InputError
from ._text import prose_of, read_text

EXPECTED = ["expected_us", "expected_percent"]


def read_expected(run: Path, medians: "pd.Series[float]") -> pd.DataFrame:
    """The columns EXPECTED of summary.csv for the cases with these medians, or no rows."""
    path, columns = run / "summary.csv", ["median_us", *EXPECTED]
    nothing = pd.DataFrame(columns=EXPECTED, dtype=float)
    try:
        with path.open(encoding="utf-8", errors="replace") as file:
            if EXPECTED[0] not in file.readline():
                return nothing
        table = pd.read_csv(path, usecols=columns, dtype=float, encoding_errors="replace")
    except FileNotFoundError:
        return nothing
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} is not as moebench wrote it; 'moebench report' writes it again"
        ) from error
    # The report may be older than the rank files, and then it is about other cases.
    if len(table) != len(medians):
        return nothing
    return table.loc[np.isclose(table["median_us"], medians, rtol=1e-9, atol=1e-6), EXPECTED]


def _read_page(run: Path) -> str:
    try:
        return read_text(run / "summary.md")
    except OSError as error:
        raise InputError(f"{run / 'summary.md'} cannot be read: {error.strerror}") from error


def read_drain_command(run: Path) -> str:
    """The scontrol line of summary.md, or nothing."""
    said = re.search(r"(?m)^    (scontrol update .*)", _read_page(run))
    return said[1] if said else ""


def read_slow(run: Path) -> list[str]:
    """What summary.md says if the run is far below its hardware."""
    # The paragraph is about the slowest sweep, and a list of the others may follow.
    said = re.search(r"(?m)^SLOW: .*(\n\n(- .*\n?)+)?", _read_page(run))
    return prose_of(said[0]) if said else []
