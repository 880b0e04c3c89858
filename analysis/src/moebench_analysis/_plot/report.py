"""Draws every figure and writes the output folder."""

import io
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from .._plan import Plan
from .._record import InputError
from . import (
    fleet,
    layer,
    loaded,
    moe,
    pairs,
    parts,
    patterns,
    plan,
    ranks,
    ratios,
    scaling,
    style,
    sweeps,
    waits,
)
from .inputs import Inputs
from .page import GENERATOR, Picture, Section, render_page
from .shown import Shown

PAGE = "report.html"
#: The page's sections. A new kind of figure needs a module and a line here.
_SECTIONS: dict[str, Callable[[Sequence[Shown]], style.Charts]] = {
    "Scaling": scaling.charts,
    "Latency and bandwidth": sweeps.charts,
    "Pairs": pairs.charts,
    "Under load": loaded.charts,
    "Nodes": parts.charts,
    "Patterns": patterns.charts,
    "MoE": moe.charts,
    "MoE layer": layer.charts,
    "Ranks": ranks.charts,
    "Async": waits.charts,
    "Fleet": fleet.charts,
}


def prepare_folder(out: Path) -> None:
    """Only report.html, *.png and *.svg are written, so a run's own folder will do."""
    for folder in (out.resolve(), *out.resolve().parents):
        if folder.name == "raw" and any(folder.glob("rank[0-9]*.*")):
            raise InputError(f"--out {out} is among a run's rank files; name another folder")
    try:
        out.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise InputError(f"--out {out} is a file; name a folder") from error
    except OSError as error:
        raise InputError(
            f"cannot create --out {out}: {error.strerror}; name a folder that you can write to"
        ) from error
    if not os.access(out, os.W_OK | os.X_OK):
        raise InputError(f"cannot write to --out {out}; name a folder that you can write to")


def _file_name(name: str, extension: str, taken: set[str]) -> str:
    stem = re.sub(r"[^a-z0-9_]+", "-", name.lower())[:100].strip("-") or "figure"
    file, number = f"{stem}.{extension}", 1
    while file in taken:
        number += 1
        file = f"{stem}-{number}.{extension}"
    taken.add(file)
    return file


def _replace(path: Path, content: bytes) -> None:
    """A reader sees the old file or the new, and a link is replaced and not written through."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _earlier_figures(out: Path, extension: str) -> set[str]:
    """Those of the report that is being replaced, which would pass for this one's."""
    page = (out / PAGE).read_text("utf-8", "replace") if (out / PAGE).is_file() else ""
    if f'<meta name="generator" content="{GENERATOR}">' not in page:
        return set()
    return set(re.findall(rf'<img data-file="([a-z0-9_-]+\.{extension})"', page))


def _charts(inputs: Inputs) -> dict[str, style.Charts]:
    runs, subject = inputs.runs, inputs.subject
    sections = {title: charts(runs) for title, charts in _SECTIONS.items() if runs}
    if isinstance(subject, Plan):
        return {"Plan": plan.charts(subject, runs)} | sections
    return {"Comparison": ratios.charts(subject)} | sections if subject else sections


def write_report(inputs: Inputs, out: Path, extension: str) -> int:
    """Returns the number of figures."""
    earlier = _earlier_figures(out, extension)
    files: set[str] = set()

    def save(chart: style.Chart) -> Picture:
        content = io.BytesIO()
        # Without a date the same run gives the same bytes.
        chart.figure.savefig(content, format=extension, metadata={"Date": None})
        file = _file_name(chart.name, extension, files)
        _replace(out / file, content.getvalue())
        return Picture(file, content.getvalue(), chart.title, chart.caption)

    with style.applied():
        sections = [
            Section(title, [item if isinstance(item, str) else save(item) for item in charts])
            for title, charts in _charts(inputs).items()
        ]
    _replace(out / PAGE, render_page(inputs, sections).encode())
    for file in earlier - files:
        (out / file).unlink(missing_ok=True)
    return len(files)
