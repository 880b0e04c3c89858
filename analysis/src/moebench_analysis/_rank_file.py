"""Reads a rank's HDF5 file."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from ._record import SCHEMA, InputError, Record, Table, Vocabulary, decode, require_known_format

_KINDS = {bytes: "S", int: "i", float: "f"}


def _rows(file: h5py.File, name: str, columns: dict[str, type], file_bytes: int) -> NDArray[Any]:
    # h5py's low level takes half the time of `file[name][:]`, which counts with a file a rank.
    dataset = h5py.h5d.open(file.id, name.encode())
    (count,), dtype = dataset.shape, dataset.dtype
    # A damaged count must not become an allocation; the margin admits a recompressed file.
    if count * dtype.itemsize > 1000 * file_bytes:
        raise ValueError(f"the table '{name}' is larger than the file")
    for column, kind in columns.items():
        if column not in (dtype.names or ()) or dtype[column].kind != _KINDS[kind]:
            raise ValueError(f"the table '{name}' lacks the column '{column}'")
    if dtype.hasobject:
        raise ValueError(f"the table '{name}' has a column of variable width")
    rows = np.empty(count, dtype)
    if count:
        dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, rows, dataset.get_type())
    return rows


def _table(table: str, rows: NDArray[Any], words: Vocabulary) -> Table:
    return {
        name: words.encode_column(f"{table}.{name}", np.ascontiguousarray(rows[name]))
        if kind is bytes
        else rows[name].astype(np.int64 if kind is int else np.float64)
        for name, kind in SCHEMA[table].items()
    }


def read_rank_file(path: Path, words: Vocabulary) -> Record:
    try:
        size = path.stat().st_size
        # Cluster file systems often refuse locks.
        with h5py.File(path, "r", locking=False) as file:
            require_known_format(path, int(file.attrs["moebench_format"]))
            settings = _rows(file, "environment", {"name": bytes, "value": bytes}, size)
            record = Record(
                path,
                int(file.attrs["rank"]),
                int(file.attrs["ranks"]),
                {decode(a): decode(b) for a, b in settings[["name", "value"]].tolist()},
                {
                    name: _table(name, _rows(file, name, columns, size), words)
                    for name, columns in SCHEMA.items()
                },
            )
        record.check()
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"{path} cannot be read; check its permissions") from error
    except (OSError, LookupError, ValueError, TypeError, RuntimeError, OverflowError) as error:
        raise InputError(
            f"{path} is truncated, damaged or not a moebench rank file ({error}); copy it again"
        ) from error
    return record
