"""Splits a model, and keeps the ranks in step as their tokens go through it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from moebench import Communicator, Moe, Refusal, routes
from moebench.torch.alltoall import AllToAll
from moebench.torch.experts import ROW_TYPES, LocalExperts, is_experts
from moebench.torch.group import start_process_group
from moebench.torch.layer import SCALAR_WIDTH, Exchange, Round

_IDLE, _FORWARD, _BACKWARD = range(3)


class _Request(NamedTuple):
    """What a rank is about to do. All ranks learn it before each layer."""

    kind: int
    # The layer, or for a backward pass the number of its forward round.
    step: int = 0
    tokens: int = 0
    topk: int = 0


def expert_parallel(
    model: nn.Module,
    comm: object = None,
    *,
    route: str | None = None,
    tokens: int = 1024,
    timeout: float = 600.0,
) -> ExpertParallel:
    """Leaves this rank its share of the model's experts, and sends tokens to the others'.

    It changes the model in place. Every rank of `comm`, an mpi4py communicator or by default the
    world, calls it with the same model, and then runs that on inputs of its own.

    `route` is one of moebench.routes(), or "torch" for all_to_all_single on Gloo or NCCL. The
    default is "shm", or "ipc" for a model on a GPU. A rank sends at most `tokens` at a time, which
    bounds the buffers, and waits at most `timeout` seconds for another.

    An expert's gradient is that of the sum of all ranks' losses. Other weights get the gradient
    of this rank's loss, so add those up over the ranks, as in data parallelism.
    """
    return ExpertParallel(model, comm, route, tokens, timeout)


class ExpertParallel:
    """A model's split, as expert_parallel() made it."""

    def __init__(
        self, model: nn.Module, comm: object, route: str | None, tokens: int, timeout: float
    ) -> None:
        modules = {name: module for name, module in model.named_modules() if is_experts(module)}
        if not modules:
            raise ValueError(
                f"{type(model).__name__} has no layer with transformers' experts interface; use "
                "an MoE model such as Granite MoE, Mixtral, Qwen3 MoE or gpt-oss"
            )
        if any(hasattr(module, "local_experts") for module in modules.values()):
            raise ValueError("this model is already split; set `route` on the first call's result")
        if tokens < 1:
            raise ValueError(f"tokens is {tokens}; give at least 1")
        self._capacity = tokens
        self._connect = functools.partial(Communicator, comm, timeout=timeout)
        self._control = self._connect(route="shm")
        self.rank, self.ranks = self._control.rank, self._control.size
        self._layers = [LocalExperts(*named, self.rank, self.ranks) for named in modules.items()]
        self._communicators = {"shm": self._control}
        self._exchanges: dict[tuple[object, ...], Exchange] = {}
        self._rounds = 0
        self.route = route or ("ipc" if self._layers[0].like.is_cuda else "shm")

        for index, layer in enumerate(self._layers):
            layer.drop_others()
            layer.module.local_experts = layer.ids
            layer.module.forward = functools.partial(self._forward, index)
        # A checkpoint's file stays mapped, with all experts, while any weight points into it.
        stacks = {weight for module in modules.values() for weight in module.parameters(False)}
        for weight in (*model.parameters(), *model.buffers()):
            if weight.is_cpu and weight not in stacks:
                weight.data = weight.data.clone()
        if callable(generate := getattr(model, "generate", None)):
            vars(model)["generate"] = self._then_serve(generate)

    @property
    def route(self) -> str:
        """The way that tokens travel. All ranks may set it together, between calls."""
        return self._route

    @route.setter
    def route(self, name: str) -> None:
        if name == "torch":
            start_process_group(self.rank, self.ranks, self._gather_bytes)
        elif name not in routes():
            raise ValueError(f"there is no route '{name}'; choose from {[*routes(), 'torch']}")
        else:
            if name not in self._communicators:
                self._communicators[name] = self._connect(route=name)
            like = self._layers[0].like
            if self._communicators[name].on_gpu != like.is_cuda:
                raise ValueError(
                    f"route '{name}' cannot reach a model on {like.device}; move the model first, "
                    "or choose another route"
                )
        self._route = name

    def serve(self) -> None:
        """Runs this rank's experts for the others, until all ranks have called it.

        model.generate() ends with it. Call it yourself if ranks run the model unequally often.
        """
        self._wait_for_turn(_Request(_IDLE))

    def _then_serve(self, generate: Callable[..., object]) -> Callable[..., object]:
        @functools.wraps(generate)
        def generate_and_serve(*args: object, **kwargs: object) -> object:
            result = generate(*args, **kwargs)
            self.serve()
            return result

        return generate_and_serve

    def _forward(self, index: int, tokens: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
        layer = self._layers[index]
        # Some routers name an id past the last to select nothing.
        ids = ids.masked_fill(ids >= layer.experts, -1).int().contiguous()
        inputs = tokens.to(layer.like.dtype).contiguous(), ids, weights.float().contiguous()
        most = self._wait_for_turn(_Request(_FORWARD, index, len(tokens), ids.shape[1]))
        return self._run(layer, most, *inputs).to(tokens.dtype)

    def _wait_for_turn(self, mine: _Request) -> int:
        """Serves other ranks' layers until this one's is due. Gives the most tokens of any rank."""
        while True:
            waiting = [request for request in self._gather(mine) if request.kind == _FORWARD]
            if not waiting:
                return 0
            due = min(waiting)
            most = max(request.tokens for request in waiting if request.step == due.step)
            if (mine.kind, mine.step) == (_FORWARD, due.step):
                return most
            layer = self._layers[due.step]
            with torch.no_grad():
                none = layer.like.new_empty(0, due.topk)
                self._run(layer, most, none.new_empty(0, layer.hidden), none.int(), none.float())

    def _run(self, layer: LocalExperts, most: int, *inputs: Tensor) -> Tensor:
        topk = inputs[1].shape[1]
        exchange = self._exchange(layer, layer.hidden, topk, layer.like.dtype, self._capacity)
        sums = []
        for first in range(0, max(most, 1), self._capacity):
            self._rounds += 1
            begin_backward = functools.partial(self._begin_backward, layer, topk, self._rounds)
            part = (tensor[first : first + self._capacity] for tensor in inputs)
            sums.append(Round(layer, exchange, begin_backward)(*part))
        return sums[0] if len(sums) == 1 else torch.cat(sums)

    def _begin_backward(self, layer: LocalExperts, topk: int, number: int) -> Exchange:
        self._gather(_Request(_BACKWARD, number % 2**31))
        return self._exchange(layer, SCALAR_WIDTH, 1, torch.float32, self._capacity * topk)

    def _exchange(
        self, layer: LocalExperts, hidden: int, topk: int, dtype: torch.dtype, tokens: int
    ) -> Exchange:
        """Layers of one shape share their buffers. Making those is collective."""
        key = self._route, layer.experts, hidden, topk, dtype, tokens
        if key not in self._exchanges:
            if self._route == "torch":
                self._exchanges[key] = AllToAll(layer.shares, layer.like.device)
            else:
                self._exchanges[key] = Moe(
                    self._communicators[self._route],
                    hidden=hidden,
                    experts=layer.experts,
                    topk=topk,
                    tokens=tokens,
                    dtype=ROW_TYPES[dtype],
                )
        return self._exchanges[key]

    def _gather(self, mine: _Request) -> list[_Request]:
        requests = [_Request(*words) for words in self._gather_words(list(mine))]
        if any(request.kind == _BACKWARD for request in requests) and len(set(requests)) > 1:
            raise Refusal(
                "the ranks are not all in the same backward pass; to train, every rank must run "
                "the model and call backward() equally often"
            )
        return requests

    def _gather_words(self, words: list[int]) -> list[list[int]]:
        mine = torch.tensor(words, dtype=torch.int32, device="cpu")
        everyone = mine.new_empty(self.ranks, len(words))
        self._control.run("allgather", mine, everyone)
        return everyone.tolist()

    def _gather_bytes(self, data: bytes) -> list[bytes]:
        longest = max(self._gather_words([len(data)]))[0]
        padded = self._gather_words(list(data.ljust(longest, b"\0")))
        return [bytes(words).rstrip(b"\0") for words in padded]
