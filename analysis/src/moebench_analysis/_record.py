"""What one rank stored, as columns of numbers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

FORMAT_VERSION = 1
#: In rising severity: a case has the worst status of its ranks.
STATUSES = ("ok", "skipped", "incomplete", "wrong")
FOLDS = ("slowest", "each")
#: The series that holds the time of one whole operation.
TIME = "time_us"

Integers = NDArray[np.int64]
Reals = NDArray[np.float64]
Table = dict[str, NDArray[Any]]

#: The columns of each table, and whether they hold text, integers or reals.
SCHEMA: dict[str, dict[str, type]] = {
    "cases": {
        "benchmark": bytes,
        "op": bytes,
        "backend": bytes,
        "ranks": int,
        "nodes": int,
        "dtype": bytes,
        "size_bytes": int,
        "order": int,
        "participants": int,
        "status": bytes,
        "note": bytes,
    },
    "axes": {"case": int, "name": bytes, "value": bytes},
    "facts": {"case": int, "name": bytes, "value": float},
    "series": {"case": int, "name": bytes, "fold": bytes, "first": int, "count": int},
    "samples": {"value": float},
}


class InputError(ValueError):
    """A folder or a file cannot be used. The message names the cause and the fix."""


def decode(text: bytes) -> str:
    return text.decode("utf-8", "replace")


def require_known_format(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, newer than this package's {FORMAT_VERSION}; "
            "upgrade moebench-analysis"
        )


class Vocabulary(dict[bytes, int]):
    """Numbers the texts of a run, which repeat millions of times in a large one.

    The statuses come first, so that their numbers rise with severity.
    """

    def __init__(self) -> None:
        super().__init__((word.encode(), i) for i, word in enumerate((*STATUSES, *FOLDS, "")))

        self._last: dict[str, tuple[tuple[int, bytes], NDArray[np.int32]]] = {}

    def __missing__(self, text: bytes) -> int:
        self[text] = number = len(self)
        return number

    def number(self, text: str) -> int:
        """-1 for a text that the run does not have."""
        return self.get(text.encode(), -1)

    def encode(self, texts: list[bytes]) -> NDArray[np.int32]:
        return np.fromiter(map(self.__getitem__, texts), np.int32, len(texts))

    def encode_column(self, name: str, texts: NDArray[np.bytes_]) -> NDArray[np.int32]:
        """Most columns are the same as in the file before, which is quick to see."""
        content = (texts.itemsize, texts.tobytes())
        if name not in self._last or self._last[name][0] != content:
            self._last[name] = (content, self.encode(texts.tolist()))
        return self._last[name][1]

    def texts(self) -> NDArray[np.object_]:
        """Each text at its number, and an empty one at -1."""
        return np.array([*map(decode, self), ""], dtype=object)


@dataclass
class Record:
    """The tables of a rank file, with each text replaced by its number in a `Vocabulary`."""

    path: Path
    rank: int
    ranks: int
    environment: dict[str, str]
    tables: dict[str, Table]

    def check(self) -> None:
        """Raises ValueError unless every number that points somewhere is in range."""

        def require(name: str, values: NDArray[Any], least: int, most: float) -> None:
            if len(values) and not least <= values.min() <= values.max() <= most:
                raise ValueError(f"'{name}' is out of range")

        cases, series = self.tables["cases"], self.tables["series"]
        samples = len(self.tables["samples"]["value"])
        require("ranks", np.array([self.rank, self.ranks]), 0, 2**31 - 1)
        for name in ("ranks", "nodes", "participants"):
            require(name, cases[name], 0, 2**31 - 1)
        require("size_bytes", cases["size_bytes"], 0, np.inf)
        require("status", cases["status"], 0, len(STATUSES) - 1)
        for name in ("axes", "facts", "series"):
            require("case", self.tables[name]["case"], 0, len(cases["op"]) - 1)
        require("fold", series["fold"] - len(STATUSES), 0, len(FOLDS) - 1)
        for values in (series["first"], series["count"], series["first"] + series["count"]):
            require("series", values, 0, samples)
