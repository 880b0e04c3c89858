"""Converts between an adapter's arrays and the checker's. None of this is timed."""

import importlib
import math
import sys
import traceback
from typing import Any, NamedTuple

from moebench.adapters import Adapter, Array, Case, Received


class Places(NamedTuple):
    """Where the checker's rows lie in an adapter's arrays."""

    received: Received
    # For each leading dimension, each row's index.
    indices: tuple[Array, ...]


def refusal(adapter: type[Adapter], case: Case) -> str:
    if case.layout not in adapter.layouts:
        return f"the adapter has no {case.layout} layout"
    return adapter.refuses(case) or ""


def print_failure(error: BaseException) -> str:
    """Prints the traceback, and returns its last line."""
    sys.stdout.flush()
    # In one piece, since other ranks may be printing theirs.
    sys.stderr.write("".join(traceback.format_exception(error)))
    sys.stderr.flush()
    return f"{type(error).__name__}: {error}"


class Bridge:
    def __init__(self, adapter: type[Adapter], case: Case, gpu: int) -> None:
        self.case = case
        # NumPy and PyTorch agree on all that is used of them here.
        self.arrays: Any = importlib.import_module(adapter.arrays)
        self.device = f"cuda:{gpu}" if adapter.on_gpu else "cpu"
        if adapter.on_gpu:
            self.arrays.cuda.set_device(gpu)
        self.adapter = adapter(case)

    def inputs(self, tokens: Array, ids: Array, weights: Array, stream: int) -> tuple[Array, ...]:
        if self.adapter.on_gpu:
            self.arrays.cuda.set_stream(self.arrays.cuda.ExternalStream(stream))
        ids = self._as(ids, self.adapter.id_dtype)
        self._wait()
        return tokens, ids, weights

    def read_rows(
        self,
        handle: object,
        rows: Array,
        counts: Array,
        scales: Array | None = None,
        row_count: Array | None = None,
        ids: Array | None = None,
        weights: Array | None = None,
    ) -> Places:
        """Fills the checker's arrays. Rows that did not arrive are zeros, which it will name."""
        self._wait()
        got = self.adapter.received(handle)
        found = self._as(got.counts, "int32")
        _require_shape("counts", found.shape, counts.shape)
        counts[:] = found
        order = self._order(got, int(found.sum()))
        if row_count is not None:
            row_count[0] = len(order)
        places = Places(got, _unravel(order[: len(rows)], got.rows.shape[:-1]))
        for name, target in (("rows", rows), ("scales", scales)):
            if target is None:
                continue
            source = self._bits(self._field(got, name))
            width = target.shape[1] // source.itemsize
            _require_shape(name, source.shape, (*got.rows.shape[:-1], width))
            picked = source[places.indices]
            target[: len(picked)] = picked.flatten().view(target.dtype).reshape(-1, target.shape[1])
            target[len(picked) :] = 0
            # Otherwise a library that moved nothing could pass with the last sample's rows.
            source[places.indices] = 0
        if ids is not None and weights is not None:
            self._read_labels(places, ids, weights)
        self._wait()
        return places

    def write_outputs(self, places: Places, outputs: Array) -> Array:
        """The experts' outputs, laid out as the adapter's rows."""
        got = places.received
        shape = (*got.rows.shape[:-1], self.case.hidden)
        if got.outputs is not None:
            target = got.outputs
        elif got.scales is None:
            target = got.rows
        else:
            target = self.arrays.empty(shape, dtype=outputs.dtype, device=self.device)
        _require_shape("outputs", target.shape, shape)
        self._require_values("outputs", target, outputs)
        self._bits(target)[places.indices] = self._bits(outputs)[: len(places.indices[0])]
        self._wait()
        return target

    def read_sums(self, sums: Array, target: Array) -> None:
        self._wait()
        self._require_values("the result of combine()", sums, target)
        _require_shape("the result of combine()", sums.shape, target.shape)
        self._bits(target)[:] = self._bits(sums)
        self._bits(sums)[:] = 0
        self._wait()

    def _order(self, got: Received, selections: int) -> Array:
        room = math.prod(got.rows.shape[:-1])
        by_expert = self.case.layout == "expert"
        if got.order is None:
            rows = min(max(selections, 0), room) if by_expert else room
            return self.arrays.arange(rows, device=self.device)
        order = self._as(got.order, "int64").flatten()
        if bool(((order < 0) | (order >= room)).any()):
            raise ValueError(f"order must number rows from 0 to {room - 1}")
        if by_expert and len(order) > selections:
            raise ValueError(f"order lists {len(order)} rows, but counts add up to {selections}")
        return order

    def _read_labels(self, places: Places, ids: Array, weights: Array) -> None:
        got = places.received
        shape = (*got.rows.shape[:-1], self.case.topk)
        for name, target, dtype in (("ids", ids, "int32"), ("weights", weights, "float32")):
            source = self._as(self._field(got, name), dtype)
            _require_shape(name, source.shape, shape)
            target[: len(places.indices[0])] = source[places.indices]
        own = self.case.experts_of(self.case.rank)
        others = (ids < own.start) | (ids >= own.stop)
        ids[others] = -1
        weights[others] = 0

    def _field(self, got: Received, name: str) -> Array:
        value = getattr(got, name)
        if value is None:
            raise ValueError(f"{self.case.dtype} rows by {self.case.layout} need Received.{name}")
        return value

    def _as(self, values: object, dtype: str) -> Array:
        return self.arrays.asarray(values, dtype=getattr(self.arrays, dtype), device=self.device)

    def _bits(self, array: Array) -> Array:
        """A view as integers, which every library can index and copy without rounding."""
        return array.view(getattr(self.arrays, f"int{8 * array.itemsize}"))

    def _require_values(self, name: str, found: Array, like: Array) -> None:
        if not isinstance(found, type(like)) or found.itemsize != like.itemsize:
            what = getattr(found, "dtype", type(found).__name__)
            raise TypeError(f"{name} must be a {self.adapter.arrays} array of {like.dtype}: {what}")

    def _wait(self) -> None:
        if self.adapter.on_gpu:
            self.arrays.cuda.synchronize()


def _unravel(numbers: Array, shape: tuple[int, ...]) -> tuple[Array, ...]:
    indices: list[Array] = []
    for extent in reversed(shape[1:]):
        indices.insert(0, numbers % extent)
        numbers = numbers // extent
    return numbers, *indices


def _require_shape(name: str, found: tuple[int, ...], wanted: tuple[int, ...]) -> None:
    if tuple(found) != tuple(wanted):
        raise ValueError(f"{name} must have the shape {list(wanted)}, not {list(found)}")
