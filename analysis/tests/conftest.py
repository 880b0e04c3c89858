"""Runs made once by the built programs: $MOEBENCH_BIN, or build/bin."""

from pathlib import Path

import pytest

from made_up import write_suite
from programs import BIN, launch, run_program

PRIMITIVES = ("--shape", "4x390", "--samples", "6", "--warmup", "0")


@pytest.fixture(scope="session")
def live(tmp_path_factory: pytest.TempPathFactory) -> dict[str, Path]:
    """A small run of each benchmark, by name."""
    commands = {
        "coll": (2, "--op allreduce,barrier --sizes 4K,8K --samples 6 --warmup 0"),
        "moe": (3, "--tokens 2,8 --hidden 128 --experts 10 --topk 2 --routing skew:2 --samples 2"),
        "p2p": (3, "--sizes 1K,16K --patterns ring --samples 2 --warmup 0 --ranks-per-node 2"),
        "async": (2, "--sizes 1K --samples 2 --backend shm"),
        "health": (2, "--sizes 4K --expect 1000000GB/s"),
    }
    folder = tmp_path_factory.mktemp("live")
    for name, (ranks, options) in commands.items():
        status = 1 if name == "health" else 0
        launch(ranks, name, *options.split(), "--out", folder / name, status=status)
    return {name: folder / name for name in commands}


@pytest.fixture(scope="session")
def layer(tmp_path_factory: pytest.TempPathFactory) -> Path:
    if not any(BIN.parent.glob("lib*/**/onednn.so")):
        pytest.skip("this build has no oneDNN")
    run = tmp_path_factory.mktemp("layer") / "run"
    options = "--hidden 32 --intermediate 16 --experts 4 --topk 2 --tokens 8 --micro-batches 1,2"
    launch(2, "layer", *options.split(), "--samples", 2, "--backend", "shm", "--out", run)
    return run


@pytest.fixture(scope="session")
def fleet(tmp_path_factory: pytest.TempPathFactory) -> list[Path]:
    """A node without a GPU, and one with a simulated GPU."""
    folder = tmp_path_factory.mktemp("fleet")
    for node, program in (("plain", "moebench-metal"), ("pretend", "moebench-metal-sim")):
        run_program(program, *PRIMITIVES, "--node", node, "--out", folder / node)
    return [folder / "plain", folder / "pretend"]


@pytest.fixture(scope="session")
def made_up(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Two nodes of 8 ranks, with one slow rank and one slow pair."""
    run = tmp_path_factory.mktemp("made_up") / "run"
    write_suite(run, 16, sizes=3)
    return run
