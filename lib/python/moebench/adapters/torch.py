"""PyTorch's permute and all_to_all_single: on NCCL if it sees a GPU, and otherwise on Gloo."""

from __future__ import annotations

import torch
from torch import Tensor

from moebench.adapters import Adapter, Case, Received
from moebench.torch.alltoall import AllToAll, Sorted
from moebench.torch.group import start_process_group


class Torch(Adapter):
    arrays = "torch"
    on_gpu = torch.cuda.is_available()
    dtypes = ("bf16", "fp16", "fp32")
    id_dtype = "int64"
    # Each dispatch takes memory of its own, so this only has to be enough.
    handles = 64

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        torch.set_num_threads(case.threads)
        start_process_group(case.rank, case.ranks, case.all_gather)
        shares = [len(case.experts_of(rank)) for rank in range(case.ranks)]
        self._exchange = AllToAll(shares, torch.device("cuda" if self.on_gpu else "cpu"))

    def dispatch(self, tokens: Tensor, ids: Tensor, weights: Tensor) -> Sorted:
        return self._exchange.dispatch(tokens, ids, weights)

    def received(self, handle: Sorted) -> Received:
        return Received(handle.rows, handle.expert_counts.tolist())

    def combine(self, handle: Sorted, outputs: Tensor) -> Tensor:
        return self._exchange.combine(handle, outputs)
