"""The library of moebench/comm.hpp and moebench/moe.hpp.

Calls are collective unless they say otherwise: all ranks make them, in the same order. A `stream`
is the number of a CUDA stream. By default it is PyTorch's current stream for tensors, and CUDA's
default stream otherwise.
"""

from collections.abc import Mapping, Sequence
from types import TracebackType
from typing import Any, Literal, TypeAlias, final

from typing_extensions import Self

# A NumPy array, a PyTorch tensor, or anything else that has __dlpack__.
_Array: TypeAlias = Any
_Operation: TypeAlias = Literal[
    "allreduce",
    "allgather",
    "reduce_scatter",
    "alltoall",
    "alltoallv",
    "broadcast",
    "reduce",
    "gather",
    "scatter",
    "sendrecv",
    "barrier",
]
_Redop: TypeAlias = Literal["sum", "prod", "min", "max", "avg"]

__version__: str
has_cuda: bool

def routes() -> list[str]:
    """The names of all routes, also of those that cannot run here. Not collective."""

def run_command(words: Sequence[str]) -> int:
    """Runs the moebench command with these words, and returns its status. Once in a process."""

class Refusal(RuntimeError):
    """Raised on every rank alike, in place of a hang. Whatever raised it can still be used."""

@final
class Communicator:
    """A route among the ranks of an mpi4py communicator, or of the world.

    It starts MPI if nobody has. A route on GPUs uses the current CUDA device.
    """

    def __init__(
        self,
        comm: object = None,
        *,
        route: str = "shm",
        threads: int = 1,
        ranks_per_node: int = 0,
        timeout: float = 120.0,
        blocks: int = 0,
        share_gpu: bool = False,
        choices: Mapping[str, str] = ...,
    ) -> None: ...
    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def route(self) -> str: ...
    @property
    def on_gpu(self) -> bool: ...
    @property
    def choices(self) -> dict[str, str]:
        """What the route chose by measurement. A new communicator can take it instead."""
    def allocate(self, shape: Sequence[int], dtype: str, kind: str = "numpy") -> _Array:
        """Zeroed memory on which the route is fastest. `kind` is "numpy" or "torch"."""
    def run(
        self,
        op: _Operation,
        input: _Array | None = None,
        output: _Array | None = None,
        *,
        redop: _Redop = "sum",
        root: int = 0,
        send_counts: Sequence[int] = ...,
        receive_counts: Sequence[int] = ...,
        stream: int | None = None,
    ) -> None:
        """One collective. Give the same array twice to work in place. Counts are of elements."""
    def start(
        self,
        op: _Operation,
        input: _Array | None = None,
        output: _Array | None = None,
        *,
        redop: _Redop = "sum",
        root: int = 0,
        send_counts: Sequence[int] = ...,
        receive_counts: Sequence[int] = ...,
        stream: int | None = None,
    ) -> None:
        """The first half of run(). Leave the arrays alone until finish()."""
    def finish(self, *, stream: int | None = None) -> None: ...
    def wait(self, *, stream: int | None = None) -> None:
        """Waits for a GPU, and raises the Refusal of a queued dispatch. Not collective."""
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(
        self,
        type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
        /,
    ) -> None: ...

@final
class Dispatched:
    """What a dispatch left on this rank, as the kind of array that the tokens were.

    The arrays are views of the library's memory. They are always safe to read, but a later
    dispatch overwrites them once this one is combined. Nothing here is collective.
    """

    @property
    def count(self) -> int:
        """The number of rows. On a GPU, this and the arrays of that length wait for the stream."""
    @property
    def rows(self) -> _Array:
        """[count, hidden]. For a block format these are the codes, as bytes."""
    @property
    def scales(self) -> _Array | None:
        """[count, blocks] for a block format: float32 for fp8, and otherwise bytes."""
    @property
    def outputs(self) -> _Array:
        """[count, hidden], where the experts' outputs need no copy. It is `rows` unless cast."""
    @property
    def expert_counts(self) -> _Array:
        """The int32 number of rows of each of this rank's experts."""
    @property
    def origins(self) -> _Array:
        """[count, 2] of int32: each row's rank, and its token * topk + slot there."""
    @property
    def ids(self) -> _Array | None:
        """[count, topk] in the rank layout, with -1 for the experts of other ranks."""
    @property
    def weights(self) -> _Array | None:
        """[count, topk] in the rank layout, with 0 for the experts of other ranks."""

@final
class Moe:
    """Dispatch and combine for layers of one shape.

    `tokens` and `rows` are the most that this rank sends and gets in one dispatch, and `handles`
    is how many dispatches may await their combine. `dtype` is that of dispatched rows: bf16, fp16,
    fp32, int32, or a block format (fp8, mxfp8, mxfp4, nvfp4), whose tokens and sums are BF16.
    """

    def __init__(
        self,
        comm: Communicator,
        *,
        hidden: int,
        experts: int,
        topk: int,
        tokens: int,
        dtype: str = "bf16",
        layout: Literal["expert", "rank"] = "expert",
        route: Literal["alltoall", "allgather"] = "alltoall",
        rows: int | None = None,
        handles: int = 1,
        tensor_scale: float = 1.0,
    ) -> None: ...
    @property
    def local_experts(self) -> range:
        """The ids of this rank's experts."""
    def dispatch(
        self, tokens: _Array, ids: _Array, weights: _Array, *, stream: int | None = None
    ) -> Dispatched:
        """Sends [n, hidden] tokens to their [n, topk] int32 ids, where -1 selects nothing.

        The ids and float32 weights must stay unchanged until the combine. A wrong argument raises
        TypeError or ValueError on its rank, and on the host Refusal on the others.
        """
    def combine(
        self,
        handle: Dispatched,
        outputs: _Array | None = None,
        *,
        out: _Array | None = None,
        stream: int | None = None,
    ) -> _Array:
        """Each token's weighted sum of its experts' `outputs`, which default to the handle's.

        In the rank layout the caller has applied the weights. After a wrong argument nothing has
        been sent, and the other ranks wait for the call to be made again.
        """
    def start_dispatch(
        self, tokens: _Array, ids: _Array, weights: _Array, *, stream: int | None = None
    ) -> Dispatched: ...
    def start_combine(
        self,
        handle: Dispatched,
        outputs: _Array | None = None,
        *,
        out: _Array | None = None,
        stream: int | None = None,
    ) -> _Array: ...
    def finish(self, handle: Dispatched, *, stream: int | None = None) -> None:
        """Ends the handle's started dispatch or combine."""
    def progress(self) -> None:
        """Moves started work along without waiting. Not collective."""
    def release(self, handle: Dispatched) -> None:
        """Gives up a dispatch that will not be combined."""
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(
        self,
        type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
        /,
    ) -> None: ...
