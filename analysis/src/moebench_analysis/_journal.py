"""Reads the journal of a rank that was killed or is still running.

lib/record/journal.cpp writes it: entries of a length, a payload and its checksum. The first has the
plan, and each later one a case that replaces a planned one or follows them.
"""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ._record import (
    FOLDS,
    SCHEMA,
    STATUSES,
    InputError,
    Record,
    Table,
    Vocabulary,
    decode,
    require_known_format,
)

_MAGIC = b"moebench journal"
_COUNT = struct.Struct("<Q")
_INT = struct.Struct("<i")
_REAL = struct.Struct("<d")
_TWO_INTS = struct.Struct("<ii")
_PLACE = struct.Struct("<qiI")
_SERIES = struct.Struct("<IQ")
_FNV_START, _FNV_PRIME = 0xCBF29CE484222325, 0x100000001B3


def checksums(payloads: list[bytes]) -> list[int]:
    """The FNV-1a of each payload, none empty, without a Python loop over the bytes.

    A step is `h = (h ^ byte) * prime`. The XOR changes only the low byte, so it adds some small d,
    and the hash is a polynomial of those. Each bit of the low byte is a running XOR of lower bits.
    """
    data = np.frombuffer(b"".join(payloads), np.uint8)
    lengths = np.array([len(payload) for payload in payloads])
    ends = np.cumsum(lengths)
    starts = ends - lengths
    low = np.zeros_like(data)
    for bit in (np.uint8(1 << i) for i in range(8)):
        flips = ((low ^ data) * np.uint8(_FNV_PRIME & 255)) & bit
        before = np.bitwise_xor.accumulate(flips) ^ flips
        low |= before ^ np.repeat(before[starts] ^ (np.uint8(_FNV_START & 255) & bit), lengths)
    added = ((low ^ data).astype(np.int64) - low).view(np.uint64)
    powers = np.cumprod(np.full(lengths.max(), _FNV_PRIME, np.uint64))
    added *= np.concatenate([powers[length - 1 :: -1] for length in lengths])
    sums = np.add.reduceat(added, starts) + powers[lengths - 1] * np.uint64(_FNV_START)
    return [int(value) for value in sums]


def _entries(data: bytes) -> Iterator[bytes]:
    """The payloads before the first torn or damaged entry."""
    payloads, stored, at = [], [], 0
    while at + 16 < len(data):
        end = at + 8 + _COUNT.unpack_from(data, at)[0]
        if not at + 8 < end <= len(data) - 8:
            break
        payloads.append(data[at + 8 : end])
        stored.append(_COUNT.unpack_from(data, end)[0])
        at = end + 8
    batch = 256
    for first in range(0, len(payloads), batch):
        for i, found in enumerate(checksums(payloads[first : first + batch]), first):
            if found != stored[i]:
                return
            yield payloads[i]


class _Case(NamedTuple):
    row: tuple[Any, ...]
    axes: list[tuple[bytes, bytes]]
    facts: list[tuple[bytes, float]]
    series: list[tuple[bytes, bytes, bytes]]


class _Reader:
    """Reading past the end raises struct.error."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.at = 0

    def take(self, layout: struct.Struct) -> tuple[Any, ...]:
        values = layout.unpack_from(self.data, self.at)
        self.at += layout.size
        return values

    def raw(self, size: int) -> bytes:
        start = self.at
        self.at = end = start + size
        if end > len(self.data):
            raise struct.error("the entry ends early")
        return self.data[start:end]

    def text(self) -> bytes:
        (size,) = _COUNT.unpack_from(self.data, self.at)
        self.at += 8
        return self.raw(size)

    def items(self) -> range:
        return range(self.take(_COUNT)[0])

    def pairs(self) -> list[tuple[bytes, bytes]]:
        return [(self.text(), self.text()) for _ in self.items()]

    def series(self) -> tuple[bytes, bytes, bytes]:
        name, (fold, count) = self.text(), self.take(_SERIES)
        return name, FOLDS[fold].encode(), self.raw(8 * count)

    def case(self) -> _Case:
        text, take = self.text, self.take
        key = (text(), text(), text(), *take(_TWO_INTS), text(), *take(_COUNT))
        axes = self.pairs()
        order, participants, status = take(_PLACE)
        row = (*key, order, participants, STATUSES[status].encode(), text())
        facts = [(text(), take(_REAL)[0]) for _ in self.items()]
        return _Case(row, axes, facts, [self.series() for _ in self.items()])


def _tables(cases: list[_Case], words: Vocabulary) -> dict[str, Table]:
    series, samples = [], bytearray()
    for i, case in enumerate(cases):
        for name, fold, values in case.series:
            series.append((i, name, fold, len(samples) // 8, len(values) // 8))
            samples += values
    rows: dict[str, list[tuple[Any, ...]]] = {
        "cases": [case.row for case in cases],
        "axes": [(i, *axis) for i, case in enumerate(cases) for axis in case.axes],
        "facts": [(i, *fact) for i, case in enumerate(cases) for fact in case.facts],
        "series": list(series),
    }
    tables: dict[str, Table] = {"samples": {"value": np.frombuffer(samples, "<f8")}}
    for table, content in rows.items():
        tables[table] = {}
        for i, (column, kind) in enumerate(SCHEMA[table].items()):
            cells = [row[i] for row in content]
            tables[table][column] = words.encode(cells) if kind is bytes else np.array(cells, kind)
    return tables


def read_journal(path: Path, words: Vocabulary) -> Record:
    try:
        entries = _entries(path.read_bytes())
        plan = _Reader(next(entries, b""))
        if plan.text() != _MAGIC:
            raise ValueError("another kind of file")
        require_known_format(path, plan.take(_INT)[0])
        rank, ranks = plan.take(_TWO_INTS)
        environment = {decode(name): decode(value) for name, value in plan.pairs()}
        plan.pairs()  # The attachments.
        cases = [plan.case() for _ in plan.items()]
        for entry in map(_Reader, entries):
            (index,) = entry.take(_COUNT)
            if index > len(cases):
                break
            cases[index : index + 1] = [entry.case()]
        record = Record(path, rank, ranks, environment, _tables(cases, words))
        record.check()
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}; copy it again") from error
    except (struct.error, ValueError, IndexError, OverflowError) as error:
        raise InputError(
            f"{path} is no moebench journal, or its rank ended before writing its plan"
        ) from error
    return record
