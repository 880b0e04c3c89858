"""The shm route as a PyTorch program calls it: with ordinary tensors, through the module."""

from __future__ import annotations

from torch import Tensor

from moebench import Communicator, Dispatched, Moe
from moebench.adapters import Adapter, Case, Received


class TorchShm(Adapter):
    arrays = "torch"
    dtypes = ("bf16", "fp16", "fp32")
    handles = 64

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self._comm = Communicator(case.comm, route="shm", threads=case.threads)
        self._moe = Moe(
            self._comm,
            hidden=case.hidden,
            experts=case.experts,
            topk=case.topk,
            tokens=case.tokens,
            dtype=case.dtype,
            handles=case.handles,
        )

    def dispatch(self, tokens: Tensor, ids: Tensor, weights: Tensor) -> tuple[Dispatched, Tensor]:
        handle = self._moe.dispatch(tokens, ids, weights)
        # A program needs the rows as a tensor, so making that is timed.
        return handle, handle.rows

    def received(self, handle: tuple[Dispatched, Tensor]) -> Received:
        return Received(handle[1], handle[0].expert_counts.tolist())

    def combine(self, handle: tuple[Dispatched, Tensor], outputs: Tensor) -> Tensor:
        sums: Tensor = self._moe.combine(handle[0], outputs)
        return sums

    def close(self) -> None:
        self._moe.close()
        self._comm.close()
