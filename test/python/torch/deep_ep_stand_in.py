"""What the adapter uses of DeepEP 2.1.0, on the host: its arguments, limits and layouts.

Wherever DeepEP leaves an order or some memory undefined, this shuffles it or fills it with NaN.
"""

import os
import random
from types import SimpleNamespace

import torch.distributed as dist

import torch

topk_idx_t = torch.int64


def gather(value):
    values = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


def check(tensor, dtype, *shape):
    assert (tensor.dtype, tensor.shape, tensor.is_contiguous()) == (dtype, shape, True)


class Buffer:
    def __init__(
        self,
        group,
        num_nvl_bytes=0,
        num_rdma_bytes=0,
        low_latency_mode=False,
        num_qps_per_rank=24,
        *,
        explicitly_destroy=False,
    ):
        self.rank, self.ranks = group.rank(), group.size()
        assert num_rdma_bytes == 0 or low_latency_mode or self.ranks > 8
        self.nvl_bytes, self.rdma_bytes = num_nvl_bytes, num_rdma_bytes
        self.low_latency, self.queue_pairs = low_latency_mode, num_qps_per_rank
        self.depth = int(os.environ.get("NVSHMEM_QP_DEPTH", 1024))
        self.explicitly_destroy = explicitly_destroy

    def destroy(self):
        assert self.explicitly_destroy

    @staticmethod
    def get_low_latency_rdma_size_hint(capacity, hidden, ranks, experts):
        return 4 * experts * capacity * 2 * hidden

    @staticmethod
    def get_dispatch_config(ranks):
        return SimpleNamespace(
            get_nvl_buffer_size_hint=lambda row_bytes, ranks: 2560 * min(ranks, 8) * row_bytes,
            get_rdma_buffer_size_hint=lambda row_bytes, ranks: (
                320 * ranks * row_bytes * (ranks > 8)
            ),
        )

    get_combine_config = get_dispatch_config

    def low_latency_dispatch(self, x, topk_idx, capacity, experts, *, use_fp8=True):
        local, room, hidden = experts // self.ranks, self.ranks * capacity, x.shape[1]
        check(x, torch.bfloat16, len(topk_idx), hidden)
        assert self.low_latency and topk_idx.dtype == topk_idx_t and self.queue_pairs >= local
        assert len(x) <= capacity and room % 4 == 0 and self.depth >= 2 * (capacity + 1)
        assert self.rdma_bytes >= self.get_low_latency_rdma_size_hint(capacity, hidden, 0, experts)
        rows = x.new_full((local, room, hidden), torch.nan)
        counts = torch.zeros(local, dtype=torch.int32)
        sources = torch.full((local, room), -1, dtype=torch.int32)
        # The count and then the start of each run, as two halves of an int64.
        runs = torch.zeros(local, self.ranks, 2, dtype=torch.int32)
        senders = list(enumerate(gather((x, topk_idx))))
        for expert in range(local):
            for rank, (tokens, ids) in random.sample(senders, len(senders)):
                chosen = (ids == self.rank * local + expert).nonzero()[:, 0]
                chosen, first = chosen[torch.randperm(len(chosen))], int(counts[expert])
                rows[expert, first : first + len(chosen)] = tokens[chosen]
                sources[expert, first : first + len(chosen)] = chosen
                runs[expert, rank] = torch.tensor([len(chosen), first])
                counts[expert] += len(chosen)
        if use_fp8:
            blocks = rows.float().view(local, room, -1, 128)
            largest = blocks.abs().amax(3, keepdim=True).clamp(min=1e-4)
            codes = (blocks * (448 / largest)).to(torch.float8_e4m3fn).flatten(2)
            rows = codes, (largest[..., 0] / 448).mT.contiguous().mT
        handle = sources, runs.view(torch.int64)[..., 0], capacity, hidden, experts
        return rows, counts, handle, None, None

    def low_latency_combine(self, x, topk_idx, topk_weights, handle):
        sources, runs, capacity, hidden, experts = handle
        check(x, torch.bfloat16, len(runs), self.ranks * capacity, hidden)
        check(topk_weights, torch.float32, *topk_idx.shape)
        sums = torch.zeros(len(topk_idx), hidden)
        for rank, (rows, tokens, places) in enumerate(gather((x, sources, runs))):
            for expert in range(len(runs)):
                count, first = places[expert, self.rank, None].view(torch.int32).tolist()
                for row in range(first, first + count):
                    token = tokens[expert, row]
                    weight = topk_weights[token][topk_idx[token] == rank * len(runs) + expert]
                    sums[token] += weight * rows[expert, row]
        return sums.bfloat16(), None, None

    def get_dispatch_layout(self, topk_idx, experts):
        assert topk_idx.dtype == topk_idx_t
        owners = topk_idx // (experts // self.ranks)
        in_rank = (owners[..., None] == torch.arange(self.ranks)).any(1)
        per_expert = topk_idx[topk_idx >= 0].bincount(minlength=experts).int()
        return in_rank.sum(0).int(), None, per_expert, in_rank, None

    def dispatch(
        self,
        x,
        *,
        num_tokens_per_rank,
        num_tokens_per_rdma_rank,
        is_token_in_rank,
        num_tokens_per_expert,
        topk_idx,
        topk_weights,
    ):
        codes, scales = x if isinstance(x, tuple) else (x, None)
        tokens, hidden = codes.shape
        check(codes, torch.bfloat16 if scales is None else torch.float8_e4m3fn, tokens, hidden)
        check(num_tokens_per_rank, torch.int32, self.ranks)
        check(is_token_in_rank, torch.bool, tokens, self.ranks)
        check(topk_weights, torch.float32, *topk_idx.shape)
        assert self.nvl_bytes >= 2560 * self.ranks * 2 * hidden and num_tokens_per_rdma_rank is None
        masks = [mask[:, self.rank] for mask in gather(is_token_in_rank)]

        def arrived(tensor):
            parts = zip(gather(tensor.view(torch.uint8)), masks, strict=True)
            return torch.cat([part[mask] for part, mask in parts]).view(tensor.dtype)

        local = len(num_tokens_per_expert) // self.ranks
        ids = arrived(topk_idx) - self.rank * local
        ids[(ids < 0) | (ids >= local)] = -1
        rows = arrived(codes)
        if scales is not None:
            check(scales, torch.float32, tokens, hidden // 128)
            rows = rows, arrived(scales)
        counts = ids[ids >= 0].bincount(minlength=local).tolist()
        weights = arrived(topk_weights) * (ids >= 0)
        return rows, ids, weights, counts, (is_token_in_rank, masks), None

    def combine(self, x, handle):
        in_rank, masks = handle
        sizes = [int(mask.sum()) for mask in masks]
        check(x, torch.bfloat16, sum(sizes), x.shape[1])
        sums = torch.zeros(len(in_rank), x.shape[1])
        for rank, parts in enumerate(gather(x.split(sizes))):
            sums[in_rank[:, rank]] += parts[self.rank]
        return sums.bfloat16(), None, None
