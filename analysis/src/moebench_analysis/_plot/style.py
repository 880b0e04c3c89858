"""What all figures share: fonts, back ends' colours, axes with units, and the marks."""

import textwrap
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import matplotlib.style
import numpy as np
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.text import Annotation, Text
from numpy.typing import ArrayLike

from . import words
from .shown import Shown

WIDTH = 10.0
INK, FAINT, ABSENT, ALARM, DOUBT = "#1f2933", "#66727f", "#e4e7eb", "#d0112b", "#b87400"
NO_SPEEDS = "these times are not speeds"
PREDICTED = "PREDICTED"
Colour = tuple[float, float, float]

# Red is kept for what is wrong.
_COLOURS = {
    "mpi": "#0072b2",
    "shm": "#e08a00",
    "nccl": "#00875f",
    "cuda-mpi": "#3fa7d6",
    "ipc": "#a4509b",
    "imported": "#4b5d8f",
    "cpu1": "#7b8794",
    "cpu-mt": "#0f7f8f",
    "metal": "#7048c4",
}
_OTHER_COLOURS = ("#8c6d31", "#6b8e23", "#b5651d", "#5f4b8b", "#2f6f6f")
#: For runs and a plan's lines: Okabe and Ito's colours, which colour-blind readers can tell apart.
NTH_COLOURS = ("#0072b2", "#e69f00", "#cc79a7", "#000000", "#56b4e9", "#009e73", "#b8ad1f")
_PREDICTED_COLOUR = "#5f4b8b"

_SETTINGS: dict[str, Any] = {
    # A dollar sign in a host's name is no formula.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "moebench",
    "figure.dpi": 130,
    "font.size": 9,
    "text.color": INK,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.labelcolor": INK,
    "axes.edgecolor": FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": ABSENT,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
}


@contextmanager
def applied() -> Iterator[None]:
    """These settings over matplotlib's defaults, whatever the user's matplotlibrc says."""
    with mpl.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


@dataclass
class Chart:
    """A figure with what the page says about it."""

    name: str
    title: str
    caption: str
    figure: Figure


#: What a kind of figure gives: charts, and sentences about what it left out.
Charts = Iterator[Chart | str]


def marks(*runs: Shown) -> list[str]:
    """The reasons why the times of some of these runs are not speeds."""
    applies = {
        "SIMULATED": any(shown.run.simulated for shown in runs),
        "SHARED GPU": any(shown.run.shared_gpu for shown in runs),
    }
    return [label for label, found in applies.items() if found]


def chart(
    name: str,
    title: str,
    caption: str,
    runs: Sequence[Shown],
    height: float,
    stamps: Sequence[str] = (),
) -> Chart:
    """An empty figure with its title, its `stamps`, and the marks of the runs in it."""
    title = words.short(title, 200)
    lines = textwrap.wrap(title, 96)
    if marked := [shown for shown in runs if marks(shown)]:
        names = words.short(", ".join(shown.name for shown in marked), 60)
        whose = "" if len(marked) == len(runs) else f" ({names})"
        stamps = [*stamps, f"{', '.join(marks(*runs))}: {NO_SPEEDS}{whose}"]
    # A title can be given no second colour, so the marks are drawn over an empty line of it.
    lines += [" "] * bool(stamps)
    figure = Figure(figsize=(WIDTH, height + 0.2 * len(lines)))
    figure.set_layout_engine("constrained", h_pad=0.06, w_pad=0.08)
    heading = figure.suptitle(
        "\n".join(lines), x=0.008, ha="left", size=11.5, weight="bold", linespacing=1.5
    )
    last: Text = heading
    for stamp in stamps:
        ground = _PREDICTED_COLOUR if stamp.startswith(PREDICTED) else ALARM
        last = Annotation(
            stamp,
            (0, 0) if last is heading else (1, 0),
            (3, 1) if last is heading else (10, 0),
            xycoords=last,
            va="bottom",
            textcoords="offset points",
            color="white",
            weight="bold",
            bbox={"facecolor": ground, "edgecolor": "none", "pad": 2},
        )
        figure.add_artist(last)
    return Chart(name, title, caption, figure)


def panels(figure: Figure, count: int, columns: int) -> list[Axes]:
    columns = min(columns, count)
    grid = figure.add_gridspec(-(-count // columns), columns)
    return [figure.add_subplot(grid[divmod(i, columns)]) for i in range(count)]


def colour(backend: str, lighter: float = 0) -> Colour:
    """A back end's colour in every figure, from -1 (black) through 0 to 1 (white)."""
    other = _OTHER_COLOURS[zlib.crc32(backend.encode()) % len(_OTHER_COLOURS)]
    return shade(_COLOURS.get(backend, other), lighter)


def nth_colour(number: int) -> str:
    return NTH_COLOURS[number % len(NTH_COLOURS)]


def shade(name: str, lighter: float) -> Colour:
    base = np.array(to_rgb(name))
    red, green, blue = base + abs(lighter) * ((1 if lighter > 0 else 0) - base)
    return red, green, blue


def legend(figure: Figure, entries: dict[str, Artist]) -> None:
    """Below the panels. The figure grows by its height."""
    columns = max(1, min(len(entries), 135 // (max(map(len, entries), default=0) + 9)))
    # matplotlib would drop a label that begins with an underscore.
    box = figure.legend(
        list(entries.values()),
        ["label"] * len(entries),
        loc="outside lower center",
        ncols=columns,
        handlelength=2.6,
    )
    for text, label in zip(box.get_texts(), entries, strict=True):
        text.set_text(label)
    figure.set_figheight(figure.get_figheight() + 0.19 * -(-len(entries) // columns))


def label_ticks(axis: Axis, label: Callable[[float], str]) -> None:
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: label(value)))
    axis.set_minor_locator(ticker.NullLocator())


def log_ticks(axis: Axis, label: Callable[[float], str]) -> None:
    """Round ticks for a logarithmic axis that has its data, however narrow their range."""
    low, high = axis.get_view_interval()
    if high / low < 4:
        axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    elif high / low < 300:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    label_ticks(axis, label)


def power_ticks(axis: Axis, places: ArrayLike, label: Callable[[float], str]) -> None:
    """For an axis in powers of two: the places themselves, if their labels have room."""
    ticks = np.unique(np.asarray(places, np.float64))
    if len(ticks) > 6 or (np.diff(np.log2(ticks)) < np.log2(ticks[-1] / ticks[0]) / 7).any():
        low, high = int(np.floor(np.log2(ticks[0]))), int(np.ceil(np.log2(ticks[-1])))
        step = next(step for step in (1, 2, 3, 4, 5, 10, 20) if (high - low) / step <= 6.5)
        ticks = np.array([2.0**power for power in range(low, high + 1) if power % step == 0])
    axis.set_ticks(ticks)
    label_ticks(axis, label)


def whole_ticks(axis: Axis) -> None:
    axis.set_major_locator(ticker.MaxNLocator("auto", integer=True, min_n_ticks=1))
