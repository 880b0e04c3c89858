"""An adapter whose arrays are as unlike the checker's as the interface allows."""

from typing import Any

import ml_dtypes
import numpy as np

from moebench.adapters import Adapter, Array, Case, Received


class Padded(Adapter):
    """Rows lie backwards in [groups, ranks * tokens, hidden], and FP8's scales are transposed."""

    dtypes = ("bf16", "fp8")
    layouts = ("expert", "rank")
    id_dtype = "int64"
    handles = 3

    @classmethod
    def refuses(cls, case: Case) -> str | None:
        return "one token is too few\nfor rank 1" if case.tokens == 1 and case.rank == 1 else None

    def dispatch(self, tokens: Array, ids: Array, weights: Array) -> Any:
        case = self.case
        assert ids.dtype == np.int64
        assert case.all_gather(b"x" * case.rank) == [b"x" * rank for rank in range(case.ranks)]
        missing = ((0, case.tokens - len(tokens)), (0, 0))
        padded = [np.pad(tokens, missing), np.pad(ids + 1, missing) - 1, np.pad(weights, missing)]
        rows, ids, weights = (np.concatenate(case.comm.allgather(one))[::-1] for one in padded)
        chosen = ids == np.array(case.experts_of(case.rank))[:, None, None]
        counts = chosen.sum(axis=(1, 2))
        if case.layout == "expert":
            factors, used = (chosen * weights).sum(axis=2), chosen.any(axis=2)
        else:
            factors = used = chosen.any(axis=(0, 2))[None]
        groups, backwards = np.nonzero(used[:, ::-1])
        got = Received(
            np.repeat(rows[None], len(used), axis=0),
            counts.tolist(),
            order=(groups + 1) * len(rows) - 1 - backwards,
            ids=ids[None],
            weights=weights[None],
        )
        if case.dtype == "fp8":
            got.rows, got.scales = cast(got.rows)
        return got, factors, len(tokens)

    def received(self, handle: Any) -> Received:
        return handle[0]

    def combine(self, handle: Any, outputs: Array) -> Array:
        _, factors, count = handle
        values = np.where(factors[..., None] != 0, outputs, 0).view(ml_dtypes.bfloat16)
        sums = self.case.comm.allreduce((values.astype(np.float32) * factors[..., None]).sum(0))
        return sums[::-1][self.case.rank * self.case.tokens :][:count].astype(ml_dtypes.bfloat16)


def cast(rows: Array) -> tuple[Array, Array]:
    blocks = rows.view(ml_dtypes.bfloat16).astype(np.float32).reshape(*rows.shape[:2], -1, 128)
    scales = np.maximum(np.abs(blocks).max(axis=3), np.float32(1e-4)) / np.float32(448)
    codes = (blocks / scales[..., None]).astype(ml_dtypes.float8_e4m3fn)
    return codes.reshape(rows.shape), np.asfortranarray(scales)
