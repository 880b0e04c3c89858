"""Reads the journal of a killed or running rank, as lib/record/journal.cpp lays it out."""

import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ._record import FOLDS, SCHEMA, STATUSES, InputError, Record, require_known_format

Rows = list[tuple[Any, ...]]


class _Reader(io.BytesIO):
    """Reading past the end raises struct.error or OverflowError."""

    def take(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.read(struct.calcsize(layout)))

    def count(self) -> int:
        return int(struct.unpack("<Q", self.read(8))[0])

    def text(self, item_bytes: int = 1) -> bytes:
        size = item_bytes * self.count()
        if len(data := self.read(size)) < size:
            raise struct.error("the entry ends early")
        return data

    def pairs(self) -> Rows:
        return [(self.text(), self.text()) for _ in range(self.count())]

    def case(self) -> tuple[tuple[Any, ...], Rows, Rows, Rows]:
        text, take = self.text, self.take
        key, axes = (text(), text(), text(), *take("<ii"), text(), self.count()), self.pairs()
        order, participants, status = take("<qiI")
        row = (*key, order, participants, STATUSES[status], text())
        facts = [(text(), *take("<d")) for _ in range(self.count())]
        series = [(text(), FOLDS[take("<I")[0]], text(8)) for _ in range(self.count())]
        return row, axes, facts, series

    def entries(self) -> Iterator["_Reader"]:
        """The payloads before the first torn or damaged entry."""
        while True:
            try:
                payload, stored = self.text(), self.count()
            except (struct.error, OverflowError):
                return
            checksum = 0xCBF29CE484222325  # FNV-1a
            for byte in payload:
                checksum = (checksum ^ byte) * 0x100000001B3 & 0xFFFFFFFFFFFFFFFF
            if checksum != stored:
                return
            yield _Reader(payload)


def _read(path: Path) -> Record:
    entries = _Reader(path.read_bytes()).entries()
    plan = next(entries, _Reader())
    if plan.text() != b"moebench journal":
        raise ValueError("another kind of file")
    require_known_format(path, plan.take("<i")[0])
    rank, ranks = plan.take("<ii")
    rows: dict[str, Rows] = {name: [] for name in SCHEMA} | {"environment": plan.pairs()}
    plan.pairs()  # The attachments.
    cases = [plan.case() for _ in range(plan.count())]
    for entry in entries:
        if (index := entry.count()) > len(cases):
            break
        cases[index : index + 1] = [entry.case()]
    samples = bytearray()
    for i, (row, axes, facts, series) in enumerate(cases):
        rows["cases"].append(row)
        rows["axes"] += [(i, *axis) for axis in axes]
        rows["facts"] += [(i, *fact) for fact in facts]
        for name, fold, values in series:
            rows["series"].append((i, name, fold, len(samples) // 8, len(values) // 8))
            samples += values
    types = {"S": "O", "i": "i8", "f": "f8"}
    tables = {
        name: np.array(rows[name], [(column, types[kind]) for column, kind in columns.items()])
        for name, columns in SCHEMA.items()
    }
    tables["samples"] = np.frombuffer(samples, [("value", "<f8")])
    return Record(path, rank, ranks, tables)


def read_journal(path: Path) -> Record:
    try:
        return _read(path)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}; copy it again") from error
    except (struct.error, ValueError, IndexError, OverflowError) as error:
        raise InputError(
            f"{path} is no moebench journal, or its rank ended before writing its plan"
        ) from error
