"""Records the experts that each token of a text selects in each MoE layer of a model.

The trace replays with `moebench moe --routing trace.csv --layer worst`.
"""

from __future__ import annotations

import argparse
import contextlib
import csv
import json
import os
import shlex
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from torch import nn

    from moebench.torch.routers import Router

# Of one forward pass, with its padding.
BATCH_TOKENS = 2048


class InputError(Exception):
    """The user can put it right."""


def read_prompts(path: Path, encoding: str | None) -> list[str]:
    data = path.read_bytes()
    try:
        # It knows UTF-8, UTF-16 and UTF-32 by their marks, and never guesses a code page.
        text = data.decode(encoding or json.detect_encoding(data))
    except LookupError:
        raise InputError(f"there is no --encoding '{encoding}'; try utf-8 or cp1252") from None
    except UnicodeError as error:
        raise InputError(f"{path}: {error}; name its --encoding, such as cp1252") from None
    if "\0" in text:
        raise InputError(f"{path} is not plain text; save it as UTF-8")
    prompts = [line.strip() for line in text.splitlines() if line.strip()]
    if not prompts:
        raise InputError(f"{path} has no text; put a prompt on each line")
    return prompts


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """A file that takes the place of `path` only once it is complete."""
    target = path.resolve()
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise InputError(f"cannot write {path}; give --out a file in a folder that exists")
    partial = target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        with partial.open("w", newline="") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def load(name: str, dtype: str | None, device: str | None) -> tuple[nn.Module, Any]:
    """The model and its tokenizer."""
    import torch
    import transformers

    from moebench.torch.routers import watch_routers

    try:
        device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        on_cpu = torch.empty(0, device=device).is_cpu
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"--device {device} cannot be used, so try cpu: {error}") from None
    # Where a CPU has no BF16 instructions, PyTorch is many times slower in that type.
    dtype = dtype or ("float32" if on_cpu else "auto")
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        known = [getattr(transformers, key, None) for key in config.architectures or ()]
        kind: Any = next(filter(None, known), None) or transformers.MODEL_MAPPING[type(config)]
        # Without weights, so that a dense model is refused before its download.
        with torch.device("meta"):
            if not watch_routers(kind(config)):
                raise InputError(
                    f"{name} is a dense model, with no experts to choose; try an MoE model such "
                    "as ibm-granite/granite-3.1-1b-a400m-instruct"
                )
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise InputError(f"{name} has no tokenizer; save the model's tokenizer there too")
        return kind.from_pretrained(name, dtype=dtype).to(device), tokenizer
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot load {name}; give a model's name on Hugging Face, or its folder: {error}"
        ) from None


def windows(ids: list[int], length: int, start_token: int | None) -> Iterator[list[int]]:
    """Cuts a long prompt. If it has the start token, so does each piece, as the model expects."""
    start = ids[:1] if ids[:1] == [start_token] else []
    step = length - len(start)
    for first in range(len(start), len(ids), step):
        yield start + ids[first : first + step]


def batches(sequences: Sequence[list[int]]) -> Iterator[list[list[int]]]:
    batch: list[list[int]] = []
    for sequence in sequences:
        if batch and (len(batch) + 1) * max(map(len, [*batch, sequence])) > BATCH_TOKENS:
            yield batch
            batch = []
        batch.append(sequence)
    yield batch


def record(model: nn.Module, sequences: Sequence[list[int]], file: TextIO) -> list[Router]:
    """Writes a row for each layer and token, and gives the layers that ran."""
    import torch
    from torch.nn.functional import pad
    from torch.nn.utils.rnn import pad_sequence
    from tqdm import tqdm

    from moebench.torch.routers import watch_routers

    # Only the part that reads text, and without the logits, which are large.
    body: Any = getattr(model, "thinker", model).base_model
    routers = watch_routers(model)
    writer = csv.writer(file, lineterminator="\n")
    done = topk = 0
    with torch.inference_mode(), tqdm(total=sum(map(len, sequences)), unit="token") as progress:
        for batch in batches(sequences):
            padded = pad_sequence([torch.tensor(ids) for ids in batch], True, padding_value=-1)
            real = padded >= 0
            inputs = {"input_ids": padded.clamp(min=0), "attention_mask": real.long()}
            if body.config.is_encoder_decoder:
                inputs["decoder_input_ids"] = inputs["input_ids"]
                inputs["decoder_attention_mask"] = inputs["attention_mask"]
            body(**{key: value.to(body.device) for key, value in inputs.items()}, use_cache=False)

            choices = [(layer, ids) for layer, router in routers.items() for ids in router.choices]
            if not choices or any(len(ids) != real.numel() for _, ids in choices):
                raise InputError(f"{type(model).__name__} does not route text token by token")
            if topk == 0:
                topk = max(ids.shape[1] for _, ids in choices)
                writer.writerow(["layer", "token", *(f"id{slot}" for slot in range(topk))])
            for layer, ids in choices:
                rows = pad(ids[real.flatten()], (0, topk - ids.shape[1]), value=-1).tolist()
                writer.writerows([layer, token, *row] for token, row in enumerate(rows, done))
                routers[layer].choices.clear()
            done += int(real.sum())
            progress.update(int(real.sum()))
    return [router for router in routers.values() if router.hidden]


def capture(options: argparse.Namespace) -> None:
    prompts = read_prompts(options.text, options.encoding)
    if options.out.exists() and options.out.samefile(options.text):
        raise InputError("--out would replace --text; give it another name")
    if options.length < 2:
        raise InputError(f"--length is {options.length}; give at least 2")
    with replacing(options.out) as file:
        model, tokenizer = load(options.model, options.dtype, options.device)
        sequences = [
            window
            for ids in tokenizer(prompts, verbose=False).input_ids
            for window in windows(ids, options.length, tokenizer.bos_token_id)
        ]
        if not sequences:
            raise InputError(f"the tokenizer finds no token in {options.text}; give other text")
        layers = record(model, sequences, file)
    print(
        f"{options.out}: {sum(map(len, sequences))} tokens in {len(layers)} layers. To replay it:\n"
        f"mpirun -np 2 python -m moebench moe --hidden {layers[0].hidden} "
        f"--experts {max(layer.experts for layer in layers)} "
        f"--topk {max(layer.topk for layer in layers)} "
        f"--routing {shlex.quote(str(options.out))} --layer worst"
    )


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m moebench.capture", description=__doc__)
    add = parser.add_argument
    add("model", metavar="MODEL", help="a name on Hugging Face, or a folder")
    add("--text", type=Path, required=True, metavar="FILE", help="a prompt on each line")
    add("--out", type=Path, required=True, metavar="FILE", help="the trace, as CSV")
    add("--length", type=int, default=1024, help="cut longer prompts into pieces [1024 tokens]")
    add("--encoding", help="of the text, if it is not UTF-8 or UTF-16")
    add("--dtype", choices=["float32", "bfloat16"], help="[float32 on a CPU, or else as saved]")
    add("--device", help="[cuda if there is a GPU, or else cpu]")
    options = parser.parse_args(arguments)
    try:
        capture(options)
    except ModuleNotFoundError as error:
        print(f"moebench: {error}; run: pip install torch transformers", file=sys.stderr)
    except (InputError, OSError) as error:
        print(f"moebench: {error}", file=sys.stderr)
    else:
        return 0
    return 2


if __name__ == "__main__":
    # Leave by an exception, so that the partial file is removed.
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, lambda number, frame: sys.exit(128 + number))
    sys.exit(main())
