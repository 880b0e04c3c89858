"""DeepEP's Buffer: its low-latency kernels for the expert layout, and its normal ones for `rank`.

The calls and limits follow the source of DeepEP 2.1.0. This has not run on GPUs.
"""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

import deep_ep
import torch
import torch.distributed as dist
from torch import Tensor

from moebench.adapters import Adapter, Case, Received
from moebench.torch.group import start_process_group

# DeepEP takes each 8 consecutive ranks to share NVLink.
NODE = 8
LOW_LATENCY_HIDDEN = (2048, 2560, 3072, 4096, 5120, 6144, 7168, 8192)
NORMAL_RANKS = (2, 4, 8, *(NODE * nodes for nodes in (2, 3, 4, 6, 8, 12, 16, 18, 20)))
FP8_BLOCK = 128


@dataclass
class Handle:
    # BF16 rows, or FP8 codes and their scales.
    rows: Tensor | tuple[Tensor, Tensor]
    counts: Tensor | list[int]
    # The sender's in low-latency mode, and the received rows' in normal mode.
    ids: Tensor
    weights: Tensor
    # DeepEP's own handle.
    state: tuple[Any, ...]

    def rows_and_scales(self) -> tuple[Tensor, Tensor | None]:
        if isinstance(self.rows, tuple):
            return self.rows[0].view(torch.uint8), self.rows[1]
        return self.rows, None


def cast_to_fp8(tokens: Tensor) -> tuple[Tensor, Tensor]:
    """The cast that the low-latency kernel has built in, and that normal mode leaves to us."""
    blocks = torch.unflatten(tokens, 1, (-1, FP8_BLOCK)).float()
    largest = blocks.abs().amax(2).clamp(min=1e-4)
    limit = torch.full_like(largest, torch.finfo(torch.float8_e4m3fn).max)
    codes = (blocks * (limit / largest).unsqueeze(2)).to(torch.float8_e4m3fn)
    return codes.flatten(1), largest / limit


class LowLatency:
    """Rows arrive in [local experts, ranks x capacity, hidden], and combine applies the weights."""

    @staticmethod
    def capacity(case: Case) -> int:
        # Ranks x capacity must be a multiple of 4.
        return next(n for n in range(case.tokens, case.tokens + 4) if n * case.ranks % 4 == 0)

    @classmethod
    def size(cls, case: Case) -> int:
        shape = cls.capacity(case), case.hidden, case.ranks, case.experts
        return int(deep_ep.Buffer.get_low_latency_rdma_size_hint(*shape))

    @classmethod
    def refuses(cls, case: Case) -> str | None:
        if case.hidden not in LOW_LATENCY_HIDDEN:
            return f"needs a hidden size among {LOW_LATENCY_HIDDEN}"
        if case.topk > 11:
            return "takes at most top-11"
        if case.ranks > NODE and case.ranks % NODE:
            return f"needs at most {NODE} ranks, or a multiple of {NODE}"
        # A block has up to 14 groups of warps, each for one expert, and there must be two blocks.
        most = 14 * torch.cuda.get_device_properties(None).multi_processor_count
        if not 2 <= case.experts <= most:
            return f"needs from 2 to {most} experts on this GPU"
        if cls.size(case) >= 2**35 - 16:
            return "would need a buffer of 32 GiB or more"
        return None

    def __init__(self, case: Case) -> None:
        self._case, self._capacity = case, self.capacity(case)
        depth = max(int(os.environ.get("NVSHMEM_QP_DEPTH", 1024)), 2 * (self._capacity + 1))
        os.environ["NVSHMEM_QP_DEPTH"] = str(1 << (depth - 1).bit_length())
        self.buffer = deep_ep.Buffer(
            dist.group.WORLD,
            num_rdma_bytes=self.size(case),
            low_latency_mode=True,
            num_qps_per_rank=case.experts // case.ranks,
            explicitly_destroy=True,
        )

    def dispatch(self, tokens: Tensor, ids: Tensor, weights: Tensor) -> Handle:
        rows, counts, state, _, _ = self.buffer.low_latency_dispatch(
            tokens, ids, self._capacity, self._case.experts, use_fp8=self._case.dtype == "fp8"
        )
        return Handle(rows, counts, ids, weights, state)

    def received(self, handle: Handle) -> Received:
        """An expert's rows lie in a run for each rank. Runs, and rows in them, are in any order."""
        source_tokens, runs = handle.state[0].cpu(), handle.state[1].tolist()
        order = []
        for expert, tokens in enumerate(source_tokens):
            for run in runs[expert]:
                first, count = divmod(run, 2**32)
                order.append(expert * len(tokens) + first + tokens[first : first + count].argsort())
        rows, scales = handle.rows_and_scales()
        return Received(rows, handle.counts, torch.cat(order).to(rows.device), scales)

    def combine(self, handle: Handle, outputs: Tensor) -> Tensor:
        sums: Tensor
        sums, _, _ = self.buffer.low_latency_combine(
            outputs, handle.ids, handle.weights, handle.state
        )
        return sums


class Normal:
    """A row arrives once for each rank, by source rank and token, and combine only adds."""

    @staticmethod
    def sizes(case: Case) -> tuple[int, int]:
        """For NVLink and RDMA. Combine's rows are BF16 whatever dispatch sends."""
        api, shape = deep_ep.Buffer, (2 * case.hidden, case.ranks)
        configs = api.get_dispatch_config(case.ranks), api.get_combine_config(case.ranks)
        return (
            max(config.get_nvl_buffer_size_hint(*shape) for config in configs),
            max(config.get_rdma_buffer_size_hint(*shape) for config in configs),
        )

    @classmethod
    def refuses(cls, case: Case) -> str | None:
        if case.ranks not in NORMAL_RANKS:
            return f"needs a number of ranks among {NORMAL_RANKS}"
        if case.nodes != -(-case.ranks // NODE):
            return f"needs one node, or {NODE} ranks on each"
        if case.topk > 32:
            return "takes at most top-32"
        # These come from the threads of a block, and the shared memory of a warp.
        most_experts = 128 if case.nodes == 1 else 512 // NODE
        if case.experts > most_experts * case.ranks:
            return f"takes at most {most_experts} experts on a rank"
        step = 256 if case.nodes > 1 else FP8_BLOCK if case.dtype == "fp8" else 16
        row_bytes = case.hidden * (1 if case.dtype == "fp8" and case.nodes == 1 else 2)
        if case.hidden % step or row_bytes > 16384 - 32:
            return f"needs a hidden size that is a multiple of {step}, and rows under 16 KiB"
        if case.nodes > 1 and max(cls.sizes(case)) >= 2**31 - 1:
            return "would need a buffer of 2 GiB or more"
        return None

    def __init__(self, case: Case) -> None:
        self._case = case
        self.buffer = deep_ep.Buffer(dist.group.WORLD, *self.sizes(case), explicitly_destroy=True)
        # Fused, since a string of kernels would cost more than the dispatch.
        self._cast = torch.compile(cast_to_fp8, dynamic=True) if case.dtype == "fp8" else None

    def dispatch(self, tokens: Tensor, ids: Tensor, weights: Tensor) -> Handle:
        per_rank, per_node, per_expert, in_rank, _ = self.buffer.get_dispatch_layout(
            ids, self._case.experts
        )
        rows, ids, weights, counts, state, _ = self.buffer.dispatch(
            self._cast(tokens) if self._cast else tokens,
            num_tokens_per_rank=per_rank,
            num_tokens_per_rdma_rank=per_node,
            is_token_in_rank=in_rank,
            num_tokens_per_expert=per_expert,
            topk_idx=ids,
            topk_weights=weights,
        )
        return Handle(rows, counts, ids, weights, state)

    def received(self, handle: Handle) -> Received:
        # DeepEP numbers a rank's experts from 0.
        first = self._case.experts_of(self._case.rank).start
        ids = torch.where(handle.ids < 0, -1, handle.ids + first)
        rows, scales = handle.rows_and_scales()
        return Received(rows, handle.counts, scales=scales, ids=ids, weights=handle.weights)

    def combine(self, handle: Handle, outputs: Tensor) -> Tensor:
        sums: Tensor
        sums, _, _ = self.buffer.combine(outputs, handle.state)
        return sums


class DeepEp(Adapter):
    arrays = "torch"
    on_gpu = True
    dtypes = ("bf16", "fp8")
    layouts = ("expert", "rank")
    # It is a choice of DeepEP's build, and was always int64 before it had a name.
    id_dtype = "int32" if getattr(deep_ep, "topk_idx_t", None) == torch.int32 else "int64"
    handles = 2

    @staticmethod
    def _mode_of(case: Case) -> type[LowLatency | Normal]:
        return LowLatency if case.layout == "expert" else Normal

    @classmethod
    def refuses(cls, case: Case) -> str | None:
        if case.experts % case.ranks:
            return "DeepEP needs the same number of experts on every rank"
        reason = cls._mode_of(case).refuses(case)
        name = "low-latency" if case.layout == "expert" else "normal"
        return reason and f"DeepEP's {name} mode {reason}"

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        start_process_group(case.rank, case.ranks, case.all_gather)
        self._mode = self._mode_of(case)(case)

    def dispatch(self, tokens: Tensor, ids: Tensor, weights: Tensor) -> Handle:
        return self._mode.dispatch(tokens, ids, weights)

    def received(self, handle: Handle) -> Received:
        return self._mode.received(handle)

    def combine(self, handle: Handle, outputs: Tensor) -> Tensor:
        return self._mode.combine(handle, outputs)

    def close(self) -> None:
        self._mode.buffer.destroy()
