"""The tables that a rank stored, and how they are read from an HDF5 file."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

FORMAT_VERSION = 1
#: In rising severity: a case has the worst status of its ranks.
STATUSES = (b"ok", b"skipped", b"incomplete", b"wrong")
FOLDS = (b"slowest", b"each")
#: The series that holds the time of one whole operation.
TIME = "time_us"

Integers = NDArray[np.int64]
Reals = NDArray[np.float64]

#: The columns of each table, by NumPy's letter for text, integers and reals.
KEY = dict(benchmark="S", op="S", backend="S", ranks="i", nodes="i", dtype="S", size_bytes="i")
SCHEMA = {
    "cases": KEY | {"order": "i", "participants": "i", "status": "S", "note": "S"},
    "axes": {"case": "i", "name": "S", "value": "S"},
    "facts": {"case": "i", "name": "S", "value": "f"},
    "series": {"case": "i", "name": "S", "fold": "S", "first": "i", "count": "i"},
    "samples": {"value": "f"},
    "environment": {"name": "S", "value": "S"},
}
#: What reading a damaged file raises.
_DAMAGE = (OSError, LookupError, ValueError, TypeError, RuntimeError, OverflowError)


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


class _Stamp(NamedTuple):
    """Tells whether a file is still the one that was checked."""

    path: Path
    size: int
    modified_ns: int


def _stamp(path: Path) -> _Stamp:
    status = path.stat()
    return _Stamp(path.absolute(), status.st_size, status.st_mtime_ns)


@dataclass
class Record:
    """Raises ValueError unless every number that points somewhere is in range."""

    path: Path
    rank: int
    ranks: int
    tables: dict[str, NDArray[Any]]
    #: A journal has none, since it may still grow.
    stamp: _Stamp | None = None
    #: What was left out of a journal. If that is its plan, `ranks` is 0.
    damage: str = ""

    def __post_init__(self) -> None:
        def require(name: str, values: NDArray[Any], most: float) -> None:
            if len(values) and not 0 <= values.min() <= values.max() <= most:
                raise ValueError(f"'{name}' is out of range")

        cases, series = self.tables["cases"], self.tables["series"]
        require("ranks", np.array([self.rank, self.ranks]), 2**31 - 1)
        for name in ("ranks", "nodes", "participants"):
            require(name, cases[name], 2**31 - 1)
        require("size_bytes", cases["size_bytes"], np.inf)
        for name in ("axes", "facts", "series"):
            require("case", self.tables[name]["case"], len(cases) - 1)
        for values in (series["first"], series["count"], series["first"] + series["count"]):
            require("series", values, len(self.tables["samples"]))
        if not (np.isin(cases["status"], STATUSES).all() and np.isin(series["fold"], FOLDS).all()):
            raise ValueError("a status or a fold is not known")
        settings = self.tables.pop("environment")[["name", "value"]].tolist()
        self.environment = {decode(name): decode(value) for name, value in settings}
        self.counts = {name: len(table) for name, table in self.tables.items()}

    def release(self) -> None:
        """Frees the tables of an HDF5 file, which `read` then takes from the file again."""
        if self.stamp:
            self.tables = {}

    def read(self, *names: str) -> dict[str, NDArray[Any]]:
        if self.tables or not self.stamp:
            return {name: self.tables[name] for name in names}
        with suppress(*_DAMAGE):
            if _stamp(self.stamp.path) == self.stamp:
                with h5py.File(self.stamp.path, "r", locking=False) as file:
                    return {name: _table(file, name, self.stamp.size) for name in names}
        raise InputError(f"{self.path} has changed or gone since it was first read; start again")


def _table(file: h5py.File, name: str, file_bytes: int) -> NDArray[Any]:
    # h5py's low level takes half the time of `file[name][:]`, which counts with a file a rank.
    dataset = h5py.h5d.open(file.id, name.encode())
    (count,), dtype = dataset.shape, dataset.dtype
    # A damaged count must not become an allocation; the margin admits a recompressed file.
    if count * dtype.itemsize > 1000 * file_bytes:
        raise ValueError(f"the table '{name}' is larger than the file")
    for column, kind in SCHEMA[name].items():
        if column not in (dtype.names or ()) or dtype[column].kind != kind:
            raise ValueError(f"the table '{name}' lacks the column '{column}'")
    if dtype.hasobject:
        raise ValueError(f"the table '{name}' has a column of variable width")
    rows = np.empty(count, dtype)
    try:
        if count:
            dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, rows, dataset.get_type())
    except OSError as error:
        raise ValueError(f"HDF5 cannot read the table '{name}'") from error
    return rows


def read_hdf5(path: Path) -> Record:
    try:
        stamp = _stamp(path)
        # Cluster file systems often refuse locks.
        with h5py.File(path, "r", locking=False) as file:
            require_known_format(path, int(file.attrs["moebench_format"]))
            tables = {name: _table(file, name, stamp.size) for name in SCHEMA}
            return Record(path, int(file.attrs["rank"]), int(file.attrs["ranks"]), tables, stamp)
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"{path} cannot be read; check its permissions") from error
    except _DAMAGE as error:
        raise InputError(
            f"{path} is truncated, damaged or not a moebench rank file ({error}); copy it again"
        ) from error
