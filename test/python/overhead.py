"""What a call through the module costs over the same call from C++, in one run.

cmake --build build --target python_overhead
PYTHONPATH=build/python mpirun -np 2 python test/python/overhead.py build/python/overhead.so
"""

import argparse
import ctypes
import importlib.util
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import moebench

HIDDEN, EXPERTS, TOPK = 256, 8, 2
# The callers take turns, so that a change in the machine's speed meets all of them.
ROUNDS, PAIRS = 40, 250


def from_cpp(library: ctypes.CDLL, arrays: list[np.ndarray]) -> list[float]:
    times = np.zeros(PAIRS)
    sizes = map(ctypes.c_size_t, (HIDDEN, EXPERTS, TOPK))
    pointers = (array.ctypes for array in arrays)
    library.time_pairs(*sizes, *pointers, ctypes.c_size_t(PAIRS), times.ctypes)
    return list(times)


def from_python(moe: moebench.Moe, arrays: list[Any], as_a_layer: bool) -> list[float]:
    token, ids, weights, sums = arrays
    times = []
    for _ in range(PAIRS):
        start = time.perf_counter_ns()
        got = moe.dispatch(token, ids, weights)
        if as_a_layer:
            moe.combine(got, got.rows)
        else:
            moe.combine(got, out=sums)
        times.append((time.perf_counter_ns() - start) / 1000)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=ctypes.CDLL, help="the path of overhead.so")
    library = parser.parse_args().library
    comm = moebench.Communicator()
    moe = moebench.Moe(comm, hidden=HIDDEN, experts=EXPERTS, topk=TOPK, tokens=1, dtype="fp32")
    ids = np.array([[0, EXPERTS - 1]], np.int32)
    token = np.ones((1, HIDDEN), np.float32)
    kinds = {"NumPy": [token, ids, np.ones((1, TOPK), np.float32), np.empty_like(token)]}
    # A mere folder of that name has no origin.
    if getattr(importlib.util.find_spec("torch"), "origin", None):
        kinds["PyTorch"] = list(map(importlib.import_module("torch").from_numpy, kinds["NumPy"]))
    callers: dict[str, Callable[[], list[float]]] = {
        "C++": partial(from_cpp, library, kinds["NumPy"])
    }
    for name, arrays in kinds.items():
        callers[name] = partial(from_python, moe, arrays, False)
        callers[f"{name}, viewing rows and making sums"] = partial(from_python, moe, arrays, True)
    times: dict[str, list[float]] = {name: [] for name in callers}
    for _ in range(ROUNDS):
        for name, caller in callers.items():
            times[name] += caller()
    if comm.rank == 0:
        print(f"{'median us':40}  a call  over C++")
        for name, pairs in times.items():
            call = np.median(pairs) / 2
            print(f"{name:40}{call:8.2f}{call - np.median(times['C++']) / 2:10.2f}")


if __name__ == "__main__":
    main()
