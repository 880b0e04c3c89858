"""Checks a split model against the whole one in FP32, and times a prefill on each route.

mpirun -np 2 python check_split.py ibm-granite/granite-3.1-1b-a400m-instruct

It exits 1 if the logits or the greedy tokens differ. It needs Linux and mpi4py, and room in TMPDIR
for the model in FP32.
"""

from __future__ import annotations

import argparse
import contextlib
import math
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from mpi4py import MPI
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from moebench.torch import expert_parallel

PROMPTS = ("The capital of France is", "def fibonacci(n):", "Water boils at a temperature of")
ROUTES = {"shm": "shm", "gloo": "torch"}
world = MPI.COMM_WORLD


def tolerance(model: torch.nn.Module) -> float:
    """How far two FP32 results may differ, as a share of the largest.

    Splitting changes only the order of sums. An expert's output ends a sum over the hidden size and
    one over the intermediate size. Each addition rounds by up to eps / 2 in either model, and n
    independent errors grow as the root of n.
    """
    stacks = [weight for name, weight in model.named_parameters() if name.endswith(".down_proj")]
    additions = sum(weight.shape[1] + weight.shape[2] for weight in stacks)
    return torch.finfo(torch.float32).eps * math.sqrt(additions)


@contextlib.contextmanager
def in_fp32(name: str) -> Iterator[str]:
    """Saves the model once on each host, so that the ranks' whole models share one file's pages."""
    host = MPI.Intracomm(world.Split_type(MPI.COMM_TYPE_SHARED))
    with tempfile.TemporaryDirectory() as folder:
        if host.rank == 0:
            AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).save_pretrained(folder)
        yield host.bcast(folder)
        host.Barrier()


def resident_gib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**30


def prefill(model: torch.nn.Module, ids: Tensor) -> float:
    """The seconds of the slowest rank."""
    world.Barrier()
    start = time.perf_counter()
    model(ids, logits_to_keep=1)
    return float(world.allreduce(time.perf_counter() - start, MPI.MAX))


def show(*columns: object) -> None:
    if world.rank == 0:
        print("".join(f"{column!s:16}" for column in columns).rstrip(), flush=True)


@torch.no_grad()
def check(options: argparse.Namespace, folder: str) -> bool:
    tokenizer: Any = AutoTokenizer.from_pretrained(options.model)
    prompt = tokenizer(PROMPTS[world.rank % len(PROMPTS)], return_tensors="pt")
    # Real text routes less evenly than random tokens do. Each rank reads on from another place.
    text = torch.tensor(tokenizer(Path(argparse.__file__).read_text(), verbose=False).input_ids)
    places = world.rank * options.tokens + torch.arange(options.tokens)
    ids = text[places % len(text)].unsqueeze(0)
    # The ranks stop at different steps.
    greedy = {"max_new_tokens": options.steps + world.rank, "do_sample": False}

    model: Any = AutoModelForCausalLM.from_pretrained(folder)
    logits, continuation = model(**prompt).logits, model.generate(**prompt, **greedy)
    prefill(model, ids)
    memory = {"unsplit": resident_gib()}
    allowed = tolerance(model)

    split = expert_parallel(model)
    passed = True
    show("route", "logit error", "allowed", "greedy tokens")
    for name, split.route in ROUTES.items():
        error = float((model(**prompt).logits - logits).abs().max() / logits.abs().max())
        same = world.allreduce(model.generate(**prompt, **greedy).equal(continuation), MPI.LAND)
        passed &= world.allreduce(error <= allowed, MPI.LAND) and same
        worst = world.allreduce(error, MPI.MAX)
        show(name, f"{worst:.1e}", f"{allowed:.1e}", "same" if same else "DIFFERENT")
        prefill(model, ids)
        memory[name] = resident_gib()

    whole = AutoModelForCausalLM.from_pretrained(folder)
    whole(**prompt)
    times: dict[str, list[float]] = {name: [] for name in memory}
    for turn in range(options.turns):
        for name in list(times)[:: -1 if turn % 2 else 1]:
            split.route = ROUTES.get(name, "shm")
            times[name].append(prefill(model if name in ROUTES else whole, ids))

    show(f"\nPrefill of {options.tokens} tokens on each of {world.size} ranks, in FP32")
    show("route", "median s", "range s", "vs gloo", "resident GiB of each rank")
    for name, seconds in times.items():
        pairs = zip(times["gloo"], seconds, strict=True)
        ratio = statistics.median(gloo / own for gloo, own in pairs)
        spread = f"{min(seconds):.2f} to {max(seconds):.2f}"
        resident = " ".join(f"{gib:.2f}" for gib in world.allgather(memory[name]))
        show(name, f"{statistics.median(seconds):.2f}", spread, f"{ratio:.2f}x", resident)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL", help="a name on Hugging Face, or a folder")
    parser.add_argument("--tokens", type=int, default=512, help="of each rank's prefill [512]")
    parser.add_argument("--turns", type=int, default=5, help="timed prefills on each route [5]")
    parser.add_argument("--steps", type=int, default=16, help="of greedy decoding [16]")
    parser.add_argument("--threads", type=int, default=1, help="of each rank [1]")
    options = parser.parse_args()
    if min(options.tokens, options.turns, options.steps, options.threads) < 1:
        parser.error("every number must be at least 1")
    torch.set_num_threads(options.threads)
    logging.disable_progress_bar()
    with in_fp32(options.model) as folder:
        return 0 if check(options, folder) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, ValueError) as error:
        print(f"check_split.py: {error}", file=sys.stderr)
        world.Abort(2)
