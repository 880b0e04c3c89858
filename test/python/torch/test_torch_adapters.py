import csv
import dataclasses
import runpy
import sys
from pathlib import Path

import pytest

from jobs import python

pytest.importorskip("torch.distributed", reason="`.ci/run torch` installs PyTorch")

import torch  # noqa: E402
from moebench.adapters import Case  # noqa: E402

DEEPEP = Path(__file__).with_name("deepep_on_host.py")
DEEPSEEK = Case(0, 8, 1, 7168, 256, 8, "bf16", "expert", 128, 1, 1, None, 0)


def test_the_benchmark_checks_every_adapter(tmp_path):
    """One launch, since importing PyTorch takes longer than the cases."""
    # Some slots select nothing, and DeepEP must round 5 tokens up. It refuses 7 experts.
    (tmp_path / "trace.csv").write_text(
        "id0,id1,id2\n0,1,2\n5,-1,0\n-1,-1,-1\n6,3,4\n4,6,5\n1,6,0\n"
    )
    options = f"""--backend torch,torch-shm,{DEEPEP} --hidden 2048 --experts 7,8 --topk 3 --tokens 5
        --dtype bf16,fp8 --layout expert,rank --samples 2 --routing {tmp_path}/trace.csv"""
    python("-m", "moebench", "moe", *options.split(), "--out", tmp_path / "run", ranks=2)
    with open(tmp_path / "run/summary.csv") as file:
        rows = list(csv.DictReader(file))
    passed = {
        (row["backend"], row["experts"], row["dtype"], row["layout"])
        for row in rows
        if row["status"] == "ok"
    }
    assert passed == {
        *((name, n, "bf16", "expert") for name in ("torch", "torch-shm") for n in "78"),
        *(
            ("deepep_on_host", "8", dtype, layout)
            for dtype in ("bf16", "fp8")
            for layout in ("expert", "rank")
        ),
    }


@pytest.fixture
def deepep(monkeypatch):
    # So that what the file replaces is put back.
    monkeypatch.setitem(sys.modules, "deep_ep", None)
    monkeypatch.setattr(torch, "compile", None)
    monkeypatch.setattr(torch.cuda, "get_device_properties", None)
    return runpy.run_path(str(DEEPEP))["DeepEpOnHost"]


@pytest.mark.parametrize(
    ("layout", "changes", "reason"),
    [
        ("expert", {}, None),
        ("expert", {"ranks": 64, "nodes": 8, "dtype": "fp8"}, None),
        ("expert", {"ranks": 3}, "same number of experts"),
        ("expert", {"hidden": 1024}, "hidden size among"),
        ("expert", {"topk": 12}, "top-11"),
        ("expert", {"ranks": 12, "experts": 240}, "multiple of 8"),
        ("expert", {"experts": 2048}, "1848 experts"),
        ("expert", {"tokens": 4096}, "32 GiB"),
        ("rank", {"tokens": 4096}, None),
        ("rank", {"ranks": 32, "nodes": 4, "dtype": "fp8"}, None),
        ("rank", {"ranks": 1}, "number of ranks"),
        ("rank", {"nodes": 2}, "8 ranks on each"),
        ("rank", {"topk": 33}, "top-32"),
        ("rank", {"ranks": 2, "experts": 384}, "128 experts"),
        ("rank", {"ranks": 16, "nodes": 2, "hidden": 2880}, "multiple of 256"),
        ("rank", {"hidden": 8192}, "under 16 KiB"),
    ],
)
def test_deepep_refuses_what_its_kernels_would_trap_on(deepep, layout, changes, reason):
    found = deepep.refuses(dataclasses.replace(DEEPSEEK, layout=layout, **changes))
    assert found is None if reason is None else reason in found
