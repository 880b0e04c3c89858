"""Reads the journal of a killed or running rank, by the rules of lib/record/salvage.cpp."""

import io
import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._record import FOLDS, SCHEMA, STATUSES, InputError, Record, require_known_format

Rows = list[tuple[Any, ...]]
_MAGIC = b"moebench journal"
_MOST_BYTES = 16 << 30
#: The settings that cases repeat as axes, and that so outlive a damaged plan.
_MARKS = (b"simulated", b"shared_gpu")
#: A length, an index and the length of a benchmark's name.
_CASE_START = re.compile(rb"(?=.{5}\0{3}.{4}\0{4}[^\0]\0{7})", re.DOTALL)
_OK, _INCOMPLETE = STATUSES.index(b"ok"), STATUSES.index(b"incomplete")


class _Case(NamedTuple):
    key: tuple[Any, ...]
    axes: Rows
    order: int
    participants: int
    status: int
    note: bytes
    facts: Rows
    series: Rows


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

    def key(self) -> tuple[tuple[Any, ...], Rows]:
        text = self.text
        return (text(), text(), text(), *self.take("<ii"), text(), self.count()), self.pairs()

    def case(self) -> _Case:
        text, take = self.text, self.take
        key, (order, participants, status), note = self.key(), take("<qiI"), text()
        facts = [(text(), *take("<d")) for _ in range(self.count())]
        series = [(text(), *take("<I"), text(8)) for _ in range(self.count())]
        return _Case(*key, order, participants, status, note, facts, series)


def _checksum(payload: bytes) -> int:
    checksum = 0xCBF29CE484222325  # FNV-1a
    for byte in payload:
        checksum = (checksum ^ byte) * 0x100000001B3 & 0xFFFFFFFFFFFFFFFF
    return checksum


class _Entry:
    """The entry at a place, read as far as the bytes allow. The first is the plan."""

    def __init__(self, data: bytes, at: int) -> None:
        length = int.from_bytes(data[at : at + 8], "little")
        start, end = at + 8, at + 8 + length
        self.next, self.mark, self.version = end + 8, b"", 0
        reader, parsed_to = _Reader(data), None
        reader.seek(start)
        with suppress(struct.error, OverflowError):
            if at == 0:
                self.mark, self.version = reader.text(), reader.take("<i")[0]
                self.rank, self.ranks = reader.take("<ii")
                self.environment, _attachments = reader.pairs(), reader.pairs()
                self.cases = {i: reader.case() for i in range(reader.count())}
            else:
                index = reader.count()
                self.cases = {index: reader.case()}
            parsed_to = reader.tell()
        fits = self.next <= len(data)
        # The payload shows where it ends, and so tells a damaged length from a cut.
        self.cut = not fits and length <= _MOST_BYTES and parsed_to in (None, end)
        stored = int.from_bytes(data[end : self.next], "little")
        self.summed = (
            fits and (at == 0 or parsed_to == end) and _checksum(data[start:end]) == stored
        )
        self.intact = self.summed and parsed_to == end and (at > 0 or self.mark == _MAGIC)


def _next_intact(data: bytes, at: int) -> int:
    starts = (match.start() for match in _CASE_START.finditer(data, at))
    return next((start for start in starts if _Entry(data, start).intact), len(data))


def _withdraw_replaced(cases: dict[int, _Case], data: bytes, at: int) -> None:
    """A lost entry that finished no open case may have found wrong data in a finished one."""
    reader, index, key = _Reader(data), None, None
    reader.seek(at + 8)
    with suppress(struct.error, OverflowError):
        index = reader.count()
        key = reader.key()
    # Bytes that were wiped say nothing, though they read as the index 0.
    if index == 0 and key and not any([*key[0], *key[1]]):
        return
    suspects = {i: one for i, one in cases.items() if i == index or (one.key, one.axes) == key}
    if any(one.status == _INCOMPLETE for one in suspects.values()):
        return
    for i, one in suspects.items():
        if one.status == _OK:
            cases[i] = one._replace(status=_INCOMPLETE, note=b"", facts=[], series=[])


def _read(path: Path) -> Record:
    data = path.read_bytes()
    cases: dict[int, _Case] = {}
    lost: list[str] = []
    plan, at = None, 0
    while at < len(data):
        entry = _Entry(data, at)
        if entry.summed and entry.mark == _MAGIC:
            require_known_format(path, entry.version)
        if entry.intact:
            plan = plan if at else entry
            cases |= entry.cases
            at = entry.next
            continue
        following = _next_intact(data, at + 1)
        if entry.cut and following == len(data):
            break
        lost.append(f"{at}-{following - 1}" + " (its plan)" * (at == 0))
        _withdraw_replaced(cases, data, at)
        at = following
    if not plan and not cases:
        if lost:
            raise InputError(
                f"{path} is damaged in its plan, or no moebench journal; copy it again"
            )
        raise ValueError("it has no plan")
    if plan:
        record = Record(path, plan.rank, plan.ranks, _tables(cases, plan.environment))
    else:
        marks = {axis for one in cases.values() for axis in one.axes if axis[0] in _MARKS}
        record = Record(path, int(path.stem.removeprefix("rank")), 0, _tables(cases, list(marks)))
    if lost:
        record.damage = (
            f"{path} is damaged in bytes {', '.join(lost[:3])}{' and more' * (len(lost) > 3)}, "
            "and only the rest was read; copy it again, or use --resume"
        )
    return record


def _tables(cases: dict[int, _Case], environment: Rows) -> dict[str, NDArray[Any]]:
    rows: dict[str, Rows] = {name: [] for name in SCHEMA} | {"environment": environment}
    samples = bytearray()
    for i, (_, one) in enumerate(sorted(cases.items())):
        rows["cases"].append(
            (*one.key, one.order, one.participants, STATUSES[one.status], one.note)
        )
        rows["axes"] += [(i, *axis) for axis in one.axes]
        rows["facts"] += [(i, *fact) for fact in one.facts]
        for name, fold, values in one.series:
            rows["series"].append((i, name, FOLDS[fold], len(samples) // 8, len(values) // 8))
            samples += values
    types = {"S": "O", "i": "i8", "f": "f8"}
    tables = {
        name: np.array(rows[name], [(column, types[kind]) for column, kind in columns.items()])
        for name, columns in SCHEMA.items()
    }
    tables["samples"] = np.frombuffer(samples, [("value", "<f8")])
    return tables


def read_journal(path: Path) -> Record:
    try:
        return _read(path)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}; copy it again") from error
    except (ValueError, IndexError, OverflowError) as error:
        raise InputError(
            f"{path} is no moebench journal, or its rank ended before writing its plan"
        ) from error
