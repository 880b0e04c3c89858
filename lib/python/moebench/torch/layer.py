"""Dispatch, experts and combine as one step of autograd."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from moebench.torch.experts import LocalExperts

# Routes move whole vectors of 16 bytes, so a scalar travels as this many floats.
SCALAR_WIDTH = 4


class Exchange(Protocol):
    """What moebench.Moe and the baseline have in common."""

    def dispatch(self, tokens: Tensor, ids: Tensor, weights: Tensor, /) -> Any: ...
    def combine(self, handle: Any, outputs: Tensor, /) -> Any: ...


@dataclass
class Round:
    """One trip of every rank's tokens, of which any may have none, through one layer."""

    experts: LocalExperts
    exchange: Exchange
    # Waits until all ranks are in this round's backward pass. It gives an exchange that takes
    # each selection as a token of its own, so that a scalar arrives in the order of the rows.
    begin_backward: Callable[[], Exchange]

    def forward(
        self, tokens: Tensor, ids: Tensor, weights: Tensor, keep_rows: bool = False
    ) -> tuple[Tensor, Tensor | None]:
        handle = self.exchange.dispatch(tokens, ids, weights)
        rows, outputs = handle.rows, handle.outputs
        kept = rows.clone() if keep_rows else None
        for place, result in self.experts.run(rows, handle.expert_counts.tolist()):
            outputs[place] = result
        return self.exchange.combine(handle, outputs), kept

    def backward(self, rows: Tensor, ids: Tensor, weights: Tensor, grad: Tensor) -> list[Tensor]:
        """The gradients of the tokens, the gate's weights and the experts' trained weights."""
        scalars = self.begin_backward()
        ones = torch.ones_like(weights)
        padded = weights.reshape(-1, 1).repeat(1, SCALAR_WIDTH)
        gates = scalars.dispatch(padded, ids.view(-1, 1), ones.view(-1, 1))
        handle = self.exchange.dispatch(grad.contiguous(), ids, ones)

        trained = self.experts.trained()
        if len(rows) == 0:
            grad_rows, grad_gates = rows, gates.outputs
            grad_trained = [torch.zeros_like(weight) for weight in trained]
        else:
            # The experts run again, so that only their inputs were kept.
            with torch.enable_grad():
                rows, gate = rows.detach().requires_grad_(), gates.rows.clone().requires_grad_()
                results = self.experts.run(rows, handle.expert_counts.tolist())
                weighted = torch.cat([result for _, result in results]) * gate[:, :1]
            grad_rows, grad_gates, *grad_trained = torch.autograd.grad(
                weighted, [rows, gate, *trained], handle.rows.float(), materialize_grads=True
            )
        grad_tokens = self.exchange.combine(handle, grad_rows.contiguous())
        grad_weights = scalars.combine(gates, grad_gates.contiguous())
        return [grad_tokens, grad_weights[:, 0].reshape(weights.shape), *grad_trained]

    def __call__(self, tokens: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
        if not torch.is_grad_enabled():
            return self.forward(tokens.detach(), ids, weights.detach())[0]
        apply: Callable[..., Tensor] = _Differentiable.apply
        return apply(self, ids, tokens, weights, *self.experts.trained())


class _Differentiable(torch.autograd.Function):
    """One node whatever the routing, so that all ranks' backward passes make the same calls."""

    @staticmethod
    def forward(
        ctx: Any,
        trip: Round,
        ids: Tensor,
        tokens: Tensor,
        weights: Tensor,
        *trained: Tensor,
    ) -> Tensor:
        sums, rows = trip.forward(tokens.detach(), ids, weights.detach(), keep_rows=True)
        ctx.trip = trip
        # The experts' weights are saved only so that PyTorch notices a change to them.
        ctx.save_for_backward(rows, ids, weights, *trained)
        return sums

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        rows, ids, weights, *_ = ctx.saved_tensors
        return None, None, *ctx.trip.backward(rows, ids, weights.detach(), grad.detach())
