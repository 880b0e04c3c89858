"""Continues prompts with an MoE model whose experts are split among the ranks.

mpirun -np 2 python generate.py ibm-granite/granite-3.1-1b-a400m-instruct "The capital of France is"
"""

from __future__ import annotations

import argparse
import time
from typing import Any

from transformers import AutoModelForCausalLM, AutoTokenizer

from moebench.torch import expert_parallel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL", help="a name on Hugging Face, or a folder")
    parser.add_argument("prompts", metavar="PROMPT", nargs="+", help="at most one for each rank")
    parser.add_argument("--tokens", type=int, default=32, help="the most to generate [32]")
    parser.add_argument("--route", help="such as mpi, or torch for Gloo [shm]")
    options = parser.parse_args()
    if options.tokens < 1 or not all(options.prompts):
        parser.error("give --tokens of at least 1, and no empty prompt")

    try:
        tokenizer: Any = AutoTokenizer.from_pretrained(options.model)
        model: Any = AutoModelForCausalLM.from_pretrained(options.model)
        split = expert_parallel(model, route=options.route)
    except (OSError, ValueError) as error:
        parser.error(f"{options.model}: {error}")
    if len(options.prompts) > split.ranks:
        parser.error(f"start {len(options.prompts)} ranks, one for each prompt")
    # Most CPUs are much faster in FP32. After the split, only this rank's share is converted.
    model.float()
    if split.rank >= len(options.prompts):
        split.serve()
        return

    prompt = options.prompts[split.rank]
    inputs = tokenizer(prompt, return_tensors="pt")
    start = time.perf_counter()
    output = model.generate(**inputs, max_new_tokens=options.tokens, do_sample=False)
    seconds = time.perf_counter() - start
    new = output[0, inputs.input_ids.shape[1] :]
    text = tokenizer.decode(output[0], skip_special_tokens=True, clean_up_tokenization_spaces=False)
    print(f"{text}\n[rank {split.rank}: {len(new)} tokens, {len(new) / seconds:.1f} tokens/s]")


if __name__ == "__main__":
    main()
