"""The library's tests, which test_library.py runs on every rank of a job."""

import ctypes
import gc
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import pytest
from mpi4py import MPI

import moebench

WORLD = MPI.COMM_WORLD
RANK, RANKS = WORLD.rank, WORLD.size
HIDDEN, EXPERTS, TOPK, MOST = 256, 7, 2, 6
SHAPE: dict[str, Any] = {"hidden": HIDDEN, "experts": EXPERTS, "topk": TOPK, "tokens": MOST}
NATIVE = {"fp32": np.float32, "fp16": np.float16, "int32": np.int32}


@pytest.fixture(scope="module", params=["shm", "mpi"])
def comm(request: pytest.FixtureRequest) -> Iterator[moebench.Communicator]:
    with moebench.Communicator(route=request.param) as made:
        yield made


@pytest.fixture(scope="module")
def moe(comm: moebench.Communicator) -> Iterator[moebench.Moe]:
    with moebench.Moe(comm, **SHAPE, dtype="fp32", handles=2) as made:
        yield made


def encode(values: np.ndarray, dtype: str) -> np.ndarray:
    if dtype in NATIVE:
        return values.astype(NATIVE[dtype])
    return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)


def decode(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.uint16:
        return (values.astype(np.uint32) << 16).view(np.float32)
    return values.astype(np.float32)


def batch(rank: int = RANK, seed: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Small integers, whose sums are exact in every type. The third rank has no tokens."""
    random = np.random.default_rng([seed, rank])
    count = MOST - 3 * rank
    ids = np.argsort(random.random((count, EXPERTS + 1)))[:, :TOPK] - 1
    return (
        random.integers(-4, 5, (count, HIDDEN)).astype(np.float32),
        ids.astype(np.int32),
        random.integers(1, 3, (count, TOPK)).astype(np.float32),
    )


def tokens_of(origins: np.ndarray) -> np.ndarray:
    rows = [batch(rank)[0][selection // TOPK] for rank, selection in origins]
    return np.reshape(rows, (-1, HIDDEN))


def plain_sums(tokens: np.ndarray, ids: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return tokens * (weights * (ids >= 0)).sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("dtype", "layout", "route"),
    [
        ("bf16", "expert", "alltoall"),
        ("fp16", "rank", "alltoall"),
        ("int32", "expert", "allgather"),
        ("fp32", "rank", "allgather"),
    ],
)
def test_experts_scale_their_rows(
    comm: moebench.Communicator, dtype: str, layout: Any, route: Any
) -> None:
    tokens, ids, weights = batch()
    with moebench.Moe(comm, **SHAPE, dtype=dtype, layout=layout, route=route) as moe:
        got = moe.dispatch(encode(tokens, dtype), ids, weights)
        all_ids = np.concatenate([batch(rank)[1] for rank in range(RANKS)])
        assert list(got.expert_counts) == [(all_ids == e).sum() for e in moe.local_experts]
        assert got.scales is None
        np.testing.assert_array_equal(decode(got.rows), tokens_of(got.origins))
        if layout == "expert":
            assert got.ids is None
            factors = np.repeat(moe.local_experts, got.expert_counts) + 1
        else:
            factors = ((got.ids + 1) * got.weights).sum(axis=1)
        got.outputs[:] = encode(decode(got.rows) * factors[:, None], dtype)
        sums = moe.combine(got)
    assert sums.dtype == encode(tokens, dtype).dtype
    expected = tokens * (weights * (ids + 1)).sum(axis=1, keepdims=True)
    np.testing.assert_array_equal(decode(sums), expected)


@pytest.mark.parametrize("dtype", ["fp8", "mxfp8", "mxfp4", "nvfp4"])
def test_block_formats_give_codes_and_scales(comm: moebench.Communicator, dtype: str) -> None:
    types = pytest.importorskip("ml_dtypes")
    tokens, ids, weights = batch()
    with moebench.Moe(comm, **SHAPE, dtype=dtype) as moe:
        got = moe.dispatch(encode(tokens, "bf16"), ids, weights)
        if dtype.endswith("4"):
            codes = np.stack([got.rows & 15, got.rows >> 4], axis=2).view(types.float4_e2m1fn)
        else:
            codes = got.rows.view(types.float8_e4m3fn)
        scale = {"fp8": np.float32, "nvfp4": types.float8_e4m3fn}.get(dtype, types.float8_e8m0fnu)
        scales = got.scales.view(scale).astype(np.float32)
        values = codes.astype(np.float32).reshape(*scales.shape, -1) * scales[..., None]
        expected = tokens_of(got.origins)
        # Half a step of FP4's one bit of mantissa, or of FP8's three.
        error = 1 / 4 if dtype.endswith("4") else 1 / 16
        np.testing.assert_allclose(values.reshape(-1, HIDDEN), expected, rtol=error)
        sums = moe.combine(got, encode(expected, "bf16"))
    np.testing.assert_array_equal(decode(sums), plain_sums(tokens, ids, weights))


def test_two_batches_interleave_and_keep_their_inputs(moe: moebench.Moe) -> None:
    inputs = [batch(seed=seed) for seed in (1, 2)]
    handles = [moe.start_dispatch(*arrays) for arrays in inputs]
    expected = [plain_sums(*arrays) for arrays in inputs]
    weights = weakref.ref(inputs[0][2])
    del inputs
    with pytest.raises(ValueError, match="finish"):
        _ = handles[0].rows
    with pytest.raises(moebench.Refusal, match="every handle"):
        moe.dispatch(*batch())
    sums = [np.empty_like(one) for one in expected]
    for handle, out in zip(handles, sums, strict=True):
        moe.progress()
        moe.finish(handle)
        assert moe.start_combine(handle, out=out) is out
    assert weights() is not None
    for handle in handles:
        moe.finish(handle)
    assert weights() is None
    np.testing.assert_array_equal(sums, expected)


def test_views_outlive_everything() -> None:
    with moebench.Communicator(route="mpi") as comm:
        with moebench.Moe(comm, **SHAPE | {"tokens": 4096}, dtype="fp32") as moe:
            got = moe.dispatch(*batch())
            rows, origins = got.rows, got.origins
            assert np.shares_memory(rows, got.outputs)
    for use in (lambda: got.rows, lambda: moe.dispatch(*batch()), lambda: comm.rank):
        with pytest.raises(ValueError, match="closed"):
            use()
    comm = moe = got = None
    gc.collect()
    np.testing.assert_array_equal(rows, tokens_of(origins))


class OnGpu(np.ndarray):
    """Says through DLPack that it lies on a GPU."""

    def __dlpack__(self, **_: object) -> object:
        capsule = super().__dlpack__()
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        cuda = 2
        ctypes.c_int.from_address(tensor + ctypes.sizeof(ctypes.c_void_p)).value = cuda
        return capsule


@pytest.mark.parametrize("call", ["dispatch", "start_dispatch"])
@pytest.mark.parametrize(
    ("index", "spoil", "error", "message"),
    [
        (0, lambda a: a[:, :5].copy(), ValueError, r"tokens must have the shape \[n, 256\]"),
        (0, np.asfortranarray, ValueError, "tokens is not contiguous"),
        (0, lambda a: a.view(OnGpu), TypeError, "tokens is not on the host"),
        (1, lambda a: a.astype(np.int64), TypeError, "ids must be int32, not int64"),
        (1, lambda a: a.astype(object), TypeError, "DLPack cannot carry the type of ids"),
        (2, lambda a: a[1:], ValueError, r"weights must have the shape \[6, 2\], not \[5, 2\]"),
        (2, lambda a: a.tolist(), TypeError, "weights is a list"),
        (1, lambda a: a + EXPERTS, moebench.Refusal, "an expert that does not exist"),
    ],
)
def test_one_ranks_wrong_array_raises_on_all(
    moe: moebench.Moe, call: str, index: int, spoil: Any, error: type[Exception], message: str
) -> None:
    arrays = list(batch())
    if RANK == 0:
        arrays[index] = spoil(arrays[index])
    elif error is not moebench.Refusal:
        error, message = moebench.Refusal, "rank 0 was given a wrong array"
    with pytest.raises(error, match=message):
        getattr(moe, call)(*arrays)
    np.testing.assert_array_equal(moe.combine(moe.dispatch(*batch())), plain_sums(*batch()))


def test_a_wrong_combine_can_be_made_again(moe: moebench.Moe) -> None:
    tokens, ids, weights = batch()
    got = moe.dispatch(tokens, ids, weights)
    if RANK == 0:
        with pytest.raises(ValueError, match="outputs must have the shape"):
            moe.combine(got, got.rows[1:])
        with pytest.raises(ValueError, match="out is read-only"):
            moe.combine(got, out=np.broadcast_to(tokens, tokens.shape))
        shared = np.zeros((MOST + got.count, HIDDEN), np.float32)
        with pytest.raises(ValueError, match="overlaps"):
            moe.combine(got, shared[: got.count], out=shared[:MOST])
    np.testing.assert_array_equal(moe.combine(got), plain_sums(tokens, ids, weights))
    released = moe.dispatch(tokens, ids, weights)
    moe.release(released)
    for handle in (got, released):
        with pytest.raises(ValueError, match="combined or released"):
            moe.combine(handle)


def test_collectives(comm: moebench.Communicator) -> None:
    all_blocks = np.arange(RANKS * RANKS * 4, dtype=np.float32).reshape(RANKS, RANKS, 4)
    blocks, sums, last = all_blocks[RANK], all_blocks.sum(axis=0), RANKS - 1
    for op, given, expected in [
        ("allreduce", blocks, sums),
        ("allgather", blocks, all_blocks),
        ("reduce_scatter", blocks, sums[RANK]),
        ("alltoall", blocks, all_blocks[:, RANK]),
        ("sendrecv", blocks, all_blocks[RANK - 1]),
        ("broadcast", blocks if RANK == last else None, all_blocks[last]),
        ("scatter", blocks if RANK == last else None, all_blocks[last, RANK]),
        ("reduce", blocks, sums if RANK == last else None),
        ("gather", blocks, all_blocks if RANK == last else None),
    ]:
        output = None if expected is None else np.zeros(expected.shape, np.float32)
        comm.run(op, given, output, root=last)
        np.testing.assert_array_equal(output, expected, op)
    comm.run("barrier")

    output = np.zeros(RANKS * (RANK + 1), np.int64)
    sent = [rank + 1 for rank in range(RANKS)]
    given = np.full(sum(sent), RANK)
    comm.run("alltoallv", given, output, send_counts=sent, receive_counts=[RANK + 1] * RANKS)
    np.testing.assert_array_equal(output, np.repeat(range(RANKS), RANK + 1))

    with pytest.raises(ValueError, match=f"output has 4 elements, .* needs {4 * RANKS}"):
        comm.run("allgather", blocks[0], blocks[1])
    with pytest.raises(TypeError, match="differ in their type"):
        comm.run("allreduce", blocks, blocks.astype(np.float64))


def test_collectives_in_place(comm: moebench.Communicator) -> None:
    data = comm.allocate([RANKS, 8], "bf16")
    data[RANK] = encode(np.full(8, RANK + 1), "bf16")
    comm.start("allgather", data, data)
    comm.finish()
    np.testing.assert_array_equal(decode(data[:, 7]), np.arange(RANKS) + 1)
    comm.run("reduce_scatter", data, data)
    np.testing.assert_array_equal(decode(data[RANK]), RANKS * (RANK + 1))
    own = data[RANK]
    comm.run("allreduce", own, own, redop="max")
    np.testing.assert_array_equal(decode(own), RANKS * RANKS)


def test_a_communicator_of_mpi4py() -> None:
    part = WORLD.Split(RANK % 2, -RANK)
    with moebench.Communicator(part, route="mpi") as comm:
        assert (comm.rank, comm.size, comm.route) == (part.rank, part.size, "mpi")
        total = np.array([RANK])
        comm.run("allreduce", total, total)
        assert total[0] == sum(range(RANK % 2, RANKS, 2))
    with pytest.raises(TypeError, match="Intracomm"):
        moebench.Communicator(0)
    with pytest.raises(ValueError, match="choose from mpi, shm"):
        moebench.Communicator(route="pigeon")


def test_other_threads_run_during_a_call(comm: moebench.Communicator, tmp_path: Any) -> None:
    """Rank 0's barrier can end only once another of its threads has found it under way."""
    signal = WORLD.bcast(tmp_path) / "seen"

    def look() -> None:
        while not signal.exists():
            try:
                comm.wait()
            except RuntimeError as error:
                signal.write_text(str(error))

    if RANK == 0:
        thread = threading.Timer(0.05, look)
        thread.start()
        while not signal.exists():
            # The other thread may be the one inside a call.
            try:
                comm.run("barrier")
            except RuntimeError:
                continue
        thread.join()
        assert "another thread" in signal.read_text()
    else:
        while not signal.exists():
            time.sleep(0.01)
        comm.run("barrier")
