"""Tests that every rank of a launch runs together. test_split.py launches them."""

import runpy
import sys
from pathlib import Path

import pytest
from mpi4py import MPI
from torch.multiprocessing.reductions import StorageWeakRef
from transformers import AutoModelForCausalLM

import torch
from moebench import Refusal
from moebench.torch import expert_parallel
from moebench.torch.experts import is_experts
from tiny_models import FAMILIES, WORDS, save, tiny_model

world = MPI.COMM_WORLD
EXAMPLES = Path(__file__).parents[3] / "apps/examples"
tolerance = runpy.run_path(str(EXAMPLES / "check_split.py"))["tolerance"]
# The longer prompts take several rounds, in which the first rank has no tokens left.
CAPACITY = 4


def prompt_of(rank):
    generator = torch.Generator().manual_seed(rank)
    return torch.randint(len(WORDS), (1, 4 + 5 * rank), generator=generator)


def assert_close(found, expected, share):
    assert (found - expected).abs().max() <= share * expected.abs().max()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("model")
    return world.bcast(save(tiny_model("granitemoe"), path) if world.rank == 0 else None)


@pytest.fixture(scope="module", params=FAMILIES)
def models(request):
    whole, model = tiny_model(request.param), tiny_model(request.param)
    return whole, model, expert_parallel(model, tokens=CAPACITY)


@pytest.fixture(params=["shm", "mpi", "torch"])
def pair(request, models):
    whole, model, split = models
    split.route = request.param
    whole.zero_grad()
    model.zero_grad()
    return whole, model


@torch.inference_mode()
def test_logits(pair):
    whole, model = pair
    prompt = prompt_of(world.rank)
    assert_close(model(prompt).logits, whole(prompt).logits, tolerance(whole))


def test_greedy_tokens_when_ranks_stop_at_different_steps(pair):
    whole, model = pair
    options = {"max_new_tokens": 6 - 2 * world.rank, "do_sample": False}
    prompt = prompt_of(world.rank)
    assert model.generate(prompt, **options).equal(whole.generate(prompt, **options))


def assert_same_gradients(whole, model):
    prompts = [prompt_of(rank) for rank in range(world.size)]
    model(prompts[world.rank], labels=prompts[world.rank]).loss.backward()
    weights = list(whole.parameters())
    each = [torch.autograd.grad(whole(ids, labels=ids).loss, weights) for ids in prompts]
    # A gradient has been through the forward pass and the two products of the backward one. A
    # small one is what is left of large terms, so the largest sets the scale of all errors.
    allowed = 3 * tolerance(whole) * max(part.abs().max() for parts in each for part in parts)
    for (name, weight), *gradients in zip(model.named_parameters(), *each, strict=True):
        share = getattr(model.get_submodule(name.rpartition(".")[0]), "local_experts", None)
        expected = sum(gradients)[list(share)] if share else gradients[world.rank]
        assert (weight.grad - expected).abs().max() <= allowed < sum(gradients).abs().max() / 100


def test_gradients(pair):
    assert_same_gradients(*pair)


def test_gradients_with_checkpointing():
    whole, model = tiny_model("granitemoe"), tiny_model("granitemoe").train()
    model.activation_checkpointing_enable()
    expert_parallel(model, tokens=CAPACITY)
    assert_same_gradients(whole, model)


def test_one_rank_gets_every_row_and_some_slots_select_nothing(pair):
    results = []
    for model in pair:
        experts = next(filter(is_experts, model.modules()))
        generator = torch.Generator().manual_seed(world.rank)
        tokens = torch.randn(3, 32, generator=generator, requires_grad=True)
        weights = torch.rand(3, 2, generator=generator, requires_grad=True)
        ids = torch.tensor([[0, experts.num_experts]] * 3)
        slots = 2 if model is pair[1] else 1
        sums = experts(tokens, ids[:, :slots], weights[:, :slots])
        sums.square().sum().backward()
        results.append((sums, tokens.grad, weights.grad))
    for expected, found in zip(*results, strict=True):
        assert_close(found, expected, 3 * tolerance(pair[0]))


@torch.no_grad()
def test_bf16():
    whole, model = (tiny_model("granitemoe", num_hidden_layers=1).bfloat16() for _ in range(2))
    split, prompt = expert_parallel(model), prompt_of(world.rank)
    for split.route in ("shm", "torch"):
        # The experts' sum, the residual, the norm and the logits each round once.
        assert_close(
            model(prompt).logits, whole(prompt).logits, 4 * torch.finfo(torch.bfloat16).eps
        )


def test_the_other_experts_are_freed(folder):
    model = AutoModelForCausalLM.from_pretrained(folder)
    experts = model.model.layers[0].block_sparse_moe.experts
    before = StorageWeakRef(experts.down_proj.untyped_storage())
    expert_parallel(model)
    assert before.expired()
    assert folder not in Path("/proc/self/maps").read_text()
    assert sum(world.allgather(list(experts.local_experts)), []) == list(range(8))
    assert experts.down_proj.untyped_storage().nbytes() == len(experts.local_experts) * 32 * 16 * 4


def test_a_backward_pass_on_one_rank_is_refused_on_all(models):
    _, model, split = models
    logits = model(prompt_of(world.rank)).logits
    with pytest.raises(Refusal, match="backward"):
        logits.sum().backward() if world.rank == 0 else split.serve()


def test_what_cannot_be_split_is_explained_and_left_whole():
    with pytest.raises(ValueError, match="no layer with"):
        expert_parallel(torch.nn.Linear(2, 2))
    with pytest.raises(ValueError, match="at most as many ranks"):
        expert_parallel(tiny_model("granitemoe", num_local_experts=1, num_experts_per_tok=1))
    with pytest.raises(ValueError, match="quantised"):
        expert_parallel(tiny_model("granitemoe").to(torch.float8_e4m3fn))
    model = tiny_model("granitemoe")
    with pytest.raises(ValueError, match="no route 'pigeon'"):
        expert_parallel(model, route="pigeon")
    expert_parallel(model)
    with pytest.raises(ValueError, match="already split"):
        expert_parallel(model)


def example(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    return runpy.run_path(str(EXAMPLES / name))["main"]()


def test_generate_example(folder, monkeypatch, capsys):
    example(monkeypatch, "generate.py", folder, "w1 w2", "w3", "--tokens", "5")
    output = capsys.readouterr().out
    if world.rank < 2:
        prompt = torch.tensor([[[0, 3, 4], [0, 5]][world.rank]])
        ids = tiny_model("granitemoe").generate(prompt, max_new_tokens=5, do_sample=False)
        assert output.startswith(" ".join(WORDS[i] for i in ids[0] if i != 0) + "\n")
        assert f"[rank {world.rank}: 5 tokens, " in output
    else:
        assert output == ""


@pytest.mark.parametrize("damage", [0, 1e-3])
def test_check_example_notices_a_slightly_wrong_expert(folder, monkeypatch, damage):
    def damaged(model):
        split = expert_parallel(model)
        model.model.layers[1].block_sparse_moe.experts.down_proj.mul_(1 + damage)
        return split

    monkeypatch.setattr("moebench.torch.expert_parallel", damaged)
    options = ["--tokens", "8", "--turns", "1", "--steps", "2"]
    assert example(monkeypatch, "check_split.py", folder, *options) == (1 if damage else 0)
