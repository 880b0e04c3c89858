"""Watches which experts the MoE layers of a transformers model choose."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from moebench.torch.experts import is_experts


def _positive(scores: Tensor, topk: int) -> Tensor:
    """Routers with a capacity give a dropped token's expert the score 0."""
    best = scores.topk(topk)
    return best.indices.masked_fill(best.values <= 0, -1)


@dataclass(frozen=True)
class _Probe:
    """Where a block's choice shows: in one of its children, from that one's inputs or result."""

    child: str
    ids: Callable[[Any, Sequence[Any], Any], Tensor]


_INTERFACE = _Probe("", lambda module, inputs, result: inputs[1])
# The families that do not follow the experts interface, by the class of their MoE block.
_OTHERS = {
    "DbrxExperts": _INTERFACE,
    "DogeCDMoE": _Probe("down_embed", lambda module, inputs, result: inputs[0]),
    "JetMoeMoE": _Probe("router", lambda module, inputs, result: result[-1].topk(module.top_k)[1]),
    "Llama4TextMoe": _Probe(
        "router", lambda module, inputs, result: result[1].topk(module.top_k)[1]
    ),
    # It hands on a choice of its zero-computation experts as any real one, with the weight 0.
    "LongcatFlashExperts": _Probe(
        "", lambda module, inputs, result: inputs[1].masked_fill(inputs[2] == 0, -1)
    ),
    "NllbMoeSparseMLP": _Probe("router", lambda module, inputs, result: _positive(result[1], 2)),
    "SwitchTransformersSparseMLP": _Probe(
        "router", lambda module, inputs, result: _positive(result[0], 1)
    ),
}


class Router:
    """Collects one layer's choices as [tokens, topk] ids, with -1 for no expert."""

    def __init__(self, block: nn.Module, probe: _Probe) -> None:
        self.choices: list[Tensor] = []
        self.hidden = self.topk = 0
        watched = block.get_submodule(probe.child)
        self.experts = int(getattr(block, "num_experts", 0) or vars(watched)["num_experts"])

        def note_size(module: nn.Module, inputs: Sequence[Tensor]) -> None:
            self.hidden = inputs[0].shape[-1]

        def note_ids(module: nn.Module, inputs: Sequence[Tensor], result: object) -> None:
            ids = probe.ids(module, inputs, result).flatten(0, -2).cpu()
            self.topk = ids.shape[1]
            self.choices.append(ids.masked_fill(ids >= self.experts, -1))

        block.register_forward_pre_hook(note_size)
        watched.register_forward_hook(note_ids)


def _blocks(model: nn.Module) -> Iterator[tuple[str, nn.Module, _Probe]]:
    for name, module in model.named_modules():
        if probe := _OTHERS.get(type(module).__name__, _INTERFACE if is_experts(module) else None):
            yield name, module, probe


def watch_routers(model: nn.Module) -> dict[int, Router]:
    """The MoE layers by the model's own numbers, or counted from 0 if it has several stacks."""
    blocks = list(_blocks(model))
    numbers = [int(found[0]) for name, _, _ in blocks if (found := re.findall(r"\.(\d+)\b", name))]
    if len(set(numbers)) != len(blocks):
        numbers = list(range(len(blocks)))
    return {numbers[i]: Router(block, probe) for i, (_, block, probe) in enumerate(blocks)}
