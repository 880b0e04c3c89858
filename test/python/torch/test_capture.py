import csv
import shlex

import pytest

from jobs import python

transformers = pytest.importorskip("transformers", reason="`.ci/run torch` installs it")

import torch  # noqa: E402
from moebench import capture  # noqa: E402
from tiny_models import FAMILIES, save, tiny_model  # noqa: E402

TEXT = "w1 w2 w3 w4 w5 w6\n\nw7\nw8 w9 w10\n"
PROMPTS = [[0, 3, 4, 5, 6, 7, 8], [0, 9], [0, 10, 11, 12]]


@pytest.fixture(scope="module")
def granite(tmp_path_factory):
    return save(tiny_model("granitemoe"), tmp_path_factory.mktemp("granite"))


def run(model, folder, *options, text=TEXT.encode()):  # noqa: B008
    (folder / "text.txt").write_bytes(text)
    files = ["--text", str(folder / "text.txt"), "--out", str(folder / "trace.csv")]
    return capture.main([model, *files, *options])


def read_trace(folder):
    layers = {}
    with open(folder / "trace.csv") as file:
        for layer, token, *ids in list(csv.reader(file))[1:]:
            rows = layers.setdefault(int(layer), [])
            assert int(token) == len(rows)
            rows.append(sorted(map(int, ids)))
    return layers


def choices_of(model, routers, choose, prompts=PROMPTS):
    """From each router's own result, on one prompt at a time and so without padding."""
    choices = {layer: [] for layer in routers}
    for layer, name in routers.items():
        model.get_submodule(name).register_forward_hook(
            lambda module, inputs, result, layer=layer: choices[layer].extend(
                choose(result).flatten(0, -2).sort().values.tolist()
            )
        )
    for prompt in prompts:
        ids = torch.tensor([prompt])
        decoder = {"decoder_input_ids": ids} if model.config.is_encoder_decoder else {}
        model(ids, **decoder, use_cache=False)
    return choices


def last(result):
    return result[-1]


def in_layers(name, *layers):
    return {layer: f"model.layers.{layer}.{name}" for layer in layers}


GRANITE_ROUTERS = in_layers("block_sparse_moe.router", 0, 1)
SWITCH = {
    "kind": transformers.AutoModelForSeq2SeqLM,
    "d_kv": 16,
    "d_ff": 16,
    "num_decoder_layers": 2,
    "num_sparse_encoder_layers": 1,
    "num_sparse_decoder_layers": 1,
    "num_layers": 2,
    "expert_capacity": 1,
}


@pytest.mark.parametrize(
    ("family", "settings", "routers", "choose"),
    [
        ("granitemoe", {}, GRANITE_ROUTERS, last),
        ("gpt_oss", {}, in_layers("mlp.router", 0, 1), last),
        ("deepseek_v3", {}, in_layers("mlp.gate", 1, 2), last),
        (
            "llama4_text",
            {"head_dim": 16, "num_experts_per_tok": 2},
            in_layers("feed_forward.router", 0, 1),
            lambda result: result[0].nonzero()[:, 1].view(-1, 2),
        ),
        (
            "switch_transformers",
            SWITCH,
            {0: "encoder.block.1.layer.1.mlp.router", 1: "decoder.block.1.layer.2.mlp.router"},
            lambda result: (result[0] * torch.arange(1, 9)).sum(-1, keepdim=True) - 1,
        ),
    ],
    ids=[*FAMILIES, "llama4", "switch"],
)
def test_the_trace_has_the_routers_choices_and_no_padding(
    tmp_path, family, settings, routers, choose
):
    model = tiny_model(family, **settings)
    assert run(save(model, tmp_path / "model"), tmp_path) == 0
    assert read_trace(tmp_path) == choices_of(model, routers, choose)


def test_long_prompts_are_cut_and_batches_follow_on(granite, tmp_path, monkeypatch):
    monkeypatch.setattr(capture, "BATCH_TOKENS", 10)
    assert run(granite, tmp_path, "--length", "5") == 0
    pieces = [[0, 3, 4, 5, 6], [0, 7, 8], *PROMPTS[1:]]
    expected = choices_of(tiny_model("granitemoe"), GRANITE_ROUTERS, last, pieces)
    assert read_trace(tmp_path) == expected


def test_the_printed_command_replays_the_trace(granite, tmp_path, capsys):
    assert run(granite, tmp_path) == 0
    command = shlex.split(capsys.readouterr().out.splitlines()[-1])
    options = ["--tokens", "4", "--samples", "2", "--backend", "shm", "--out", tmp_path / "run"]
    result = python(*command[command.index("-m") :], *options, ranks=2)
    assert "4 x 32, top-3 of 8" in result and "trace.csv" in result


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_text_as_windows_saves_it(tmp_path, encoding):
    path = tmp_path / "text.txt"
    path.write_bytes("café \r\n\r\n“two”".encode(encoding))
    named = encoding if encoding == "cp1252" else None
    assert capture.read_prompts(path, named) == ["café", "“two”"]


@pytest.mark.parametrize(
    ("options", "text", "message"),
    [
        ([], b" \n\n", "has no text"),
        ([], b"caf\xe9 au lait", "--encoding"),
        ([], b"PK\3\4\0\0", "not plain text"),
        (["--encoding", "latin-99"], b"w1", "no --encoding"),
        (["--length", "1"], b"w1", "at least 2"),
        (["--device", "abacus"], b"w1", "--device abacus"),
        (["--text", "missing.txt"], b"w1", "missing.txt"),
        (["--out", "text.txt"], b"w1", "would replace --text"),
        (["--out", "missing/trace.csv"], b"w1", "folder that exists"),
    ],
)
def test_bad_input_is_explained(granite, tmp_path, capsys, monkeypatch, options, text, message):
    monkeypatch.chdir(tmp_path)
    assert run(granite, tmp_path, *options, text=text) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["text.txt"]


def test_a_dense_model_is_refused_without_its_weights(tmp_path, capsys):
    transformers.LlamaConfig().save_pretrained(tmp_path / "model")
    assert run(str(tmp_path / "model"), tmp_path) == 2
    assert "is a dense model" in capsys.readouterr().err


def test_an_interrupted_run_leaves_the_old_trace(granite, tmp_path, monkeypatch):
    def interrupted(sequences):
        yield sequences[:1]
        raise KeyboardInterrupt

    monkeypatch.setattr(capture, "batches", interrupted)
    (tmp_path / "trace.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        run(granite, tmp_path)
    assert (tmp_path / "trace.csv").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["text.txt", "trace.csv"]
