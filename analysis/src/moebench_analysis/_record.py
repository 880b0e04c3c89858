"""The tables that a rank stored, and how they are read from an HDF5 file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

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


@dataclass
class Record:
    """Raises ValueError unless every number that points somewhere is in range."""

    path: Path
    rank: int
    ranks: int
    tables: dict[str, NDArray[Any]]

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
    if count:
        dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, rows, dataset.get_type())
    return rows


def read_hdf5(path: Path) -> Record:
    try:
        size = path.stat().st_size
        # Cluster file systems often refuse locks.
        with h5py.File(path, "r", locking=False) as file:
            require_known_format(path, int(file.attrs["moebench_format"]))
            tables = {name: _table(file, name, size) for name in SCHEMA}
            return Record(path, int(file.attrs["rank"]), int(file.attrs["ranks"]), tables)
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"{path} cannot be read; check its permissions") from error
    except (OSError, LookupError, ValueError, TypeError, RuntimeError, OverflowError) as error:
        raise InputError(
            f"{path} is truncated, damaged or not a moebench rank file ({error}); copy it again"
        ) from error
