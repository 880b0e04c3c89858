"""Reads the tables and the Markdown that moebench writes."""

import csv
import re
from pathlib import Path

import pandas as pd


def read_table(path: Path) -> pd.DataFrame:
    """Every cell as text. Raises OSError, or ValueError for a file that is no table."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            rows = [row for row in csv.reader(file) if any(row)]
    except csv.Error as error:
        raise ValueError(str(error)) from error
    if not rows:
        raise ValueError("it is empty")
    header = rows[0]
    if len(set(header)) < len(header):
        raise ValueError("its header names a column twice")
    for number, row in enumerate(rows, 1):
        if len(row) != len(header):
            raise ValueError(f"row {number} has {len(row)} cells, and the header {len(header)}")
    # moebench puts an apostrophe before text that a spreadsheet would run.
    return pd.DataFrame(rows[1:], columns=header).replace(r"^'(?=[-=+@\t\r])", "", regex=True)


def read_text(path: Path) -> str:
    """Empty if there is no such file."""
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""


def prose_of(markdown: str) -> list[str]:
    """The paragraphs and list items up to the first section, as plain text."""
    lines = markdown.partition("\n## ")[0].splitlines()
    prose = [line.removeprefix("- ") for line in lines if line.strip() and line[0] not in "#|"]
    return [re.sub(r"\\(.)", r"\1", line) for line in prose]
