"""The module as a library."""

from pathlib import Path

import pytest

from jobs import python

DISPATCH = """
import numpy as np, moebench
comm = moebench.Communicator(route="mpi")
moe = moebench.Moe(comm, hidden=8, experts=2, topk=1, tokens=1, dtype="fp32", handles=2)
inputs = np.ones((1, 8), "float32"), np.array([[comm.rank]], "int32"), np.ones((1, 1), "float32")
got = moe.dispatch(*inputs)
"""


@pytest.mark.parametrize("ranks", [2, 3])
def test_on_ranks(ranks: int) -> None:
    tests = Path(__file__).with_name("on_ranks.py")
    # Through mpi4py, a rank that fails ends the others.
    printed = python(
        *("-m", "mpi4py", "-m", "pytest", "-qx", "--color=no", "-p", "no:cacheprovider", tests),
        ranks=ranks,
    )
    assert printed.count(" passed in ") == ranks, printed


def test_exit_needs_no_close() -> None:
    code = DISPATCH + "rows, started = got.rows, moe.start_dispatch(*inputs); moe.finish(started)"
    assert python("-c", code, ranks=2) == ""


def test_one_ranks_exception_ends_the_job() -> None:
    # mpi4py would wait for the other rank in MPI_Finalize.
    code = f"from mpi4py import MPI{DISPATCH}with moe: moe.combine(got, [] if comm.rank else None)"
    assert "TypeError: outputs is a list" in python("-c", code, ranks=2, status=1)
