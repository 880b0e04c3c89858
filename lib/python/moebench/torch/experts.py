"""One rank's share of a transformers experts module."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

ROW_TYPES = {torch.float32: "fp32", torch.bfloat16: "bf16", torch.float16: "fp16"}
_PROJECTIONS = ("gate_up_proj", "up_proj", "down_proj")
_STACKED = {name + suffix for name in _PROJECTIONS for suffix in ("", "_bias")}


def is_experts(module: nn.Module) -> bool:
    """Whether it follows transformers' experts interface, whose decorator sets these."""
    return hasattr(module, "has_gate") and hasattr(module, "is_transposed")


class LocalExperts:
    """Computes a contiguous block of the module's experts, on rows that are sorted by expert."""

    def __init__(self, name: str, module: nn.Module, rank: int, ranks: int) -> None:
        self.module: Any = module
        for key, weight in module.named_parameters(recurse=False):
            if key not in _STACKED or weight.dtype not in ROW_TYPES or weight.is_meta:
                raise ValueError(
                    f"{name}.{key} is quantised or offloaded; load the whole model in FP32, BF16 "
                    "or FP16 on one device"
                )
        down = self.like
        self.experts: int = len(down)
        self.hidden: int = down.shape[2 if self.module.is_transposed else 1]
        if self.experts < ranks:
            raise ValueError(f"{name} has {self.experts} experts; use at most as many ranks")
        each, extra = divmod(self.experts, ranks)
        self.shares = [each + (other < extra) for other in range(ranks)]
        self.ids = range(sum(self.shares[:rank]), sum(self.shares[: rank + 1]))

    @property
    def like(self) -> Tensor:
        """A tensor of the rows' type and device."""
        weight: Tensor = self.module.down_proj
        return weight

    def drop_others(self) -> None:
        for weight in self.module.parameters(recurse=False):
            weight.grad = None
            # A mere slice would keep the whole tensor alive.
            weight.data = weight.data[self.ids.start : self.ids.stop].clone()

    def trained(self) -> list[Tensor]:
        return [weight for weight in self.module.parameters() if weight.requires_grad]

    def run(self, rows: Tensor, counts: list[int]) -> Iterator[tuple[slice, Tensor]]:
        """Yields the place and the outputs of each expert that has rows."""
        module = self.module
        # Indexing instead would give each expert a gradient as large as the whole stack.
        stacks = {key: weight.unbind() for key, weight in module.named_parameters(recurse=False)}

        def project(x: Tensor, name: str, expert: int) -> Tensor:
            weight = stacks[name][expert]
            bias = stacks[name + "_bias"][expert] if module.has_bias else None
            return nn.functional.linear(x, weight.T if module.is_transposed else weight, bias)

        end = 0
        for expert, x in enumerate(rows.split_with_sizes(counts)):
            if len(x) == 0:
                continue
            if module.has_gate:
                x = module._apply_gate(project(x, "gate_up_proj", expert))
            else:
                x = module.act_fn(project(x, "up_proj", expert))
            x = project(x, "down_proj", expert)
            if getattr(module, "has_post_expert_norm", False):
                # Norms are small and stay whole, so they take the model's ids.
                ids = torch.full((len(x),), self.ids[expert], device=x.device)
                x = module._apply_post_expert_norm(x, ids)
            end += len(x)
            yield slice(end - len(x), end), x
