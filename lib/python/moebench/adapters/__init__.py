"""Puts another library's dispatch and combine under `python -m moebench moe --backend NAME`.

NAME is a module of this package, with - for _, or the path of a .py file. Either defines one
public subclass of Adapter. It is imported before MPI starts and before the rank's GPU is chosen.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias

if TYPE_CHECKING:
    from mpi4py import MPI

__all__ = ["Adapter", "Array", "Case", "Received"]

# A NumPy array or a PyTorch tensor, as Adapter.arrays says.
Array: TypeAlias = Any


@dataclass(frozen=True)
class Case:
    """The shape to be measured, and this rank's place in it."""

    rank: int
    ranks: int
    nodes: int
    hidden: int
    experts: int
    topk: int
    # Of dispatched rows. For a block format such as fp8, tokens, outputs and sums are BF16.
    dtype: str
    # "expert": a row for each selection, and combine applies the weights.
    # "rank": a row for each token and rank, and combine only adds.
    layout: str
    # The most tokens of any rank.
    tokens: int
    # How many dispatches await their combine at once.
    handles: int
    # How many threads the rank may use.
    threads: int
    # Gives every rank's bytes, for setting up a library without mpi4py. Collective.
    all_gather: Callable[[bytes], list[bytes]]
    # The ranks' MPI communicator, as Fortran numbers it.
    mpi_handle: int

    @cached_property
    def comm(self) -> MPI.Intracomm:
        """The ranks, for mpi4py."""
        from mpi4py import MPI

        return MPI.Intracomm(MPI.Comm.f2py(self.mpi_handle))

    def experts_of(self, rank: int) -> range:
        """Where the experts do not divide evenly, the first ranks have one more."""
        each, extra = divmod(self.experts, self.ranks)
        first = rank * each + min(rank, extra)
        return range(first, first + each + (rank < extra))


@dataclass
class Received:
    """Where a dispatch left its rows.

    The checker reads them by expert, source rank and token, or in the rank layout by source rank
    and token. Arrays of rows may have any strides and any leading dimensions, such as
    [experts, capacity, hidden]. Rows are numbered as if those were flattened.

    The arrays must be writable. The checker clears rows and sums once it has read them, so that
    one sample's results cannot pass for the next's.
    """

    # For a block format, the codes.
    rows: Array
    # The number of rows of each of this rank's experts.
    counts: Array | Sequence[int]
    # The numbers of the rows in the checker's order, if they are padded or lie in another.
    order: Array | None = None
    # For a block format, each row's scales.
    scales: Array | None = None
    # For the rank layout, each row's top-k global ids and weights. Slots whose id is negative
    # or another rank's are ignored.
    ids: Array | None = None
    weights: Array | None = None
    # Where the experts write, in the same places as their rows. By default they overwrite the
    # rows, or for a block format fill a new BF16 array.
    outputs: Array | None = None


class Adapter(ABC):
    """One library's dispatch and combine, which alone are timed. All ranks make each call.

    An instance serves one case. On a GPU it runs with the rank's device and the timed stream as
    PyTorch's current ones. An exception ends the run.
    """

    # NumPy carries BF16 as uint16. A GPU needs "torch".
    arrays: ClassVar[Literal["numpy", "torch"]] = "numpy"
    on_gpu: ClassVar[bool] = False
    dtypes: ClassVar[Sequence[str]] = ("bf16",)
    layouts: ClassVar[Sequence[str]] = ("expert",)
    # The type of the ids that dispatch() gets, so that no conversion is timed.
    id_dtype: ClassVar[Literal["int32", "int64"]] = "int32"
    # The most dispatches that can await their combine at once, each with rows of its own.
    handles: ClassVar[int] = 1

    def __init__(self, case: Case) -> None:
        self.case = case

    @classmethod
    def refuses(cls, case: Case) -> str | None:
        """Why the case is to be skipped, if it is."""
        return None

    @abstractmethod
    def dispatch(self, tokens: Array, ids: Array, weights: Array) -> Any:
        """Sends [n, hidden] tokens to their [n, topk] ids, where -1 selects nothing.

        It casts them if the case's type is a block format. The result is the dispatch's handle.
        """

    def received(self, handle: Any) -> Received:
        """Describes a dispatch for the checker. By default the handle is that description."""
        if not isinstance(handle, Received):
            raise TypeError("dispatch() must return a Received, unless received() makes one")
        return handle

    @abstractmethod
    def combine(self, handle: Any, outputs: Array) -> Array:
        """Returns the tokens' [n, hidden] sums. `outputs` is laid out as the received rows are."""

    def close(self) -> None:  # noqa: B027
        """Frees what the case needed."""
