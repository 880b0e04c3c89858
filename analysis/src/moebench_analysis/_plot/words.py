"""Numbers with their units, and text made fit to show."""

import math
from collections.abc import Sequence


def number(value: float) -> str:
    """Three significant digits, without an exponent where people would use none."""
    if not math.isfinite(value):
        return ""
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}"


def _scaled(value: float, step: int, units: Sequence[str]) -> str:
    if not math.isfinite(value):
        return ""
    power = 0
    while abs(value) >= step - 0.5 and power + 1 < len(units):
        value, power = value / step, power + 1
    return f"{number(value)} {units[power]}"


def time(microseconds: float) -> str:
    return _scaled(1000 * microseconds, 1000, ("ns", "µs", "ms", "s")) if microseconds else "0"


def size(count: float) -> str:
    return _scaled(count, 1024, ("B", "KiB", "MiB", "GiB", "TiB"))


def times(ratio: float) -> str:
    return f"{number(ratio)}×"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: object) -> str:
    """One line, without characters that XML forbids, a terminal obeys, or that reverse text."""
    return "".join(c if c.isprintable() else " " for c in str(text))


def short(text: object, most: int = 48) -> str:
    """Cut in the middle, since names often differ only at one end."""
    line = printable(text)
    return line if len(line) <= most else f"{line[: most // 2]}…{line[1 - most // 2 :]}"
