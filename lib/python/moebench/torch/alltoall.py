"""Dispatch and combine from PyTorch's own operations: the baseline, by Megatron's method."""

from __future__ import annotations

from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor


@dataclass
class Sorted:
    """The rows of one dispatch, by expert, source rank and token, and their way back."""

    rows: Tensor
    expert_counts: Tensor
    weights: Tensor
    # The number of rows to and from each rank.
    sent: list[int]
    received: list[int]
    # The permutations before and after the exchange.
    send_order: Tensor
    expert_order: Tensor
    memory: _Rows

    @property
    def outputs(self) -> Tensor:
        return self.rows


class _Rows:
    """Memory that is kept between calls, since on the host fresh pages cost more than a copy."""

    def __init__(self) -> None:
        self._memory: Tensor | None = None

    def take(self, count: int, like: Tensor) -> Tensor:
        if self._memory is None or len(self._memory) < count:
            # What is made in inference mode could not be written outside it.
            with torch.inference_mode(False):
                self._memory = like.new_empty(count + count // 4, like.shape[1])
        return self._memory[:count]

    def gather(self, rows: Tensor, order: Tensor) -> Tensor:
        return torch.index_select(rows, 0, order, out=self.take(len(order), rows))


def _inverse(order: Tensor) -> Tensor:
    places = torch.arange(len(order), device=order.device)
    return torch.empty_like(order).scatter_(0, order, places)


class AllToAll:
    """Works like moebench.Moe, on the default process group, for rows of one size and type.

    `shares` is the number of experts on each rank.
    """

    def __init__(self, shares: list[int], device: torch.device) -> None:
        self._shares = shares
        self._local = shares[dist.get_rank()]
        self._chunk_experts = torch.arange(self._local, device=device).repeat(len(shares))
        self._outgoing, self._incoming = _Rows(), _Rows()
        self._free: list[_Rows] = []

    def dispatch(self, tokens: Tensor, ids: Tensor, weights: Tensor) -> Sorted:
        experts, ranks = sum(self._shares), len(self._shares)
        # An id of -1 becomes one past the last expert, and so is sorted out of the way.
        keys = ids.flatten().long().remainder(experts + 1)
        wanted = keys.new_zeros(experts + 1).scatter_add_(0, keys, torch.ones_like(keys))[:-1]
        chunks = wanted.new_empty(ranks * self._local)
        dist.all_to_all_single(chunks, wanted, [self._local] * ranks, self._shares)
        send_order = keys.argsort(stable=True)

        # The only wait for a GPU: all_to_all_single takes its splits from the host.
        counts = torch.cat([wanted, chunks]).cpu()
        sent = [int(part.sum()) for part in counts[:experts].split_with_sizes(self._shares)]
        arriving = counts[experts:].view(ranks, self._local)
        received = arriving.sum(1).tolist()

        outgoing = self._outgoing.gather(tokens, send_order[: sum(sent)] // ids.shape[1])
        incoming = self._incoming.take(sum(received), tokens)
        dist.all_to_all_single(incoming, outgoing, received, sent)

        row_experts = self._chunk_experts.repeat_interleave(chunks, output_size=len(incoming))
        expert_order = row_experts.argsort(stable=True)
        memory = self._free.pop() if self._free else _Rows()
        rows = memory.gather(incoming, expert_order)
        return Sorted(
            rows, arriving.sum(0), weights, sent, received, send_order, expert_order, memory
        )

    def combine(self, handle: Sorted, outputs: Tensor) -> Tensor:
        count = sum(handle.sent)
        outgoing = self._incoming.gather(outputs, _inverse(handle.expert_order))
        # The extra row stands in for the selections of no expert.
        returned = self._outgoing.take(count + 1, outputs)
        returned[count] = 0
        dist.all_to_all_single(returned[:count], outgoing, handle.sent, handle.received)
        self._free.append(handle.memory)

        # One fused pass gathers, weights and adds up in FP32. It takes weights of the rows' type.
        places = _inverse(handle.send_order).clamp_(max=count).view_as(handle.weights)
        return torch.nn.functional.embedding_bag(
            places, returned, mode="sum", per_sample_weights=handle.weights.to(returned.dtype)
        )
