"""Adapters under python -m moebench."""

import csv
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

import moebench
from jobs import python
from moebench._loading import LoadError, load

EXAMPLE = Path(__file__).resolve().parents[2] / "apps" / "examples" / "adapter.py"
PADDED = Path(__file__).with_name("adapters") / "padded.py"
SHAPE = ("--hidden", 256, "--experts", 8, "--topk", 2, "--samples", 2, "--warmup", 1)


def moe(run: Path, *words: object, ranks: int = 2, status: int = 0) -> str:
    return python("-m", "moebench", "moe", *SHAPE, "--out", run, *words, ranks=ranks, status=status)


def cases(run: Path) -> list[dict[str, str]]:
    with (run / "summary.csv").open() as file:
        return list(csv.DictReader(file))


def changed_example(path: Path, old: str, new: str) -> Path:
    source = EXAMPLE.read_text()
    assert source.count(old) == 1
    path.write_text(source.replace(old, new))
    return path


def test_adapters_pass_or_are_skipped_with_a_reason(tmp_path: Path) -> None:
    example = shutil.copy(EXAMPLE, tmp_path / "My Adapter|1.py")
    run = tmp_path / "run"
    words = ("--backend", f"mpi,{example},{PADDED}", "--tokens", "1,5", "--dtype", "fp32,bf16,fp8")
    words += ("--layout", "expert,rank", "--route", "alltoall,allgather", "--chain", 2)
    moe(run, *words, ranks=3)
    passed = Counter(
        (case["backend"], case["dtype"], case["layout"])
        for case in cases(run)
        if case["status"] == "ok" and case["op"] == "roundtrip" and case["backend"] != "mpi"
    )
    assert passed == {("my_adapter_1", "fp32", "expert"): 2} | {
        ("padded", dtype, layout): 1 for dtype in ("bf16", "fp8") for layout in ("expert", "rank")
    }
    assert {case["note"] for case in cases(run) if case["status"] != "ok"} == {
        *(f"the route does not dispatch {dtype}" for dtype in ("fp32", "bf16", "fp8")),
        "the route has no collectives to gather with",
        "a chain leaves no time to convert an adapter's rows",
        "the adapter has no rank layout",
        "one token is too few for rank 1",
    }


def test_wrong_data_is_named(tmp_path: Path) -> None:
    faults = {
        "drops": ("count_nonzero(ids < 0) :", "count_nonzero(ids < 0) + (case.rank == 1) :"),
        "blanks": ("rows, counts_from = handle", "rows, counts_from = handle; rows[1] = 0"),
        "unweighted": ('"tk,tkh->th", weights,', '"tkh->th",'),
        # It returns its first sample's sums ever after.
        "idles": ("return np.einsum(", "return self.__dict__.setdefault('sums', np.einsum("),
    }
    files = [changed_example(tmp_path / f"{name}.py", *fault) for name, fault in faults.items()]
    files[-1].write_text(files[-1].read_text().rstrip() + ")\n")
    run = tmp_path / "run"
    words = ("--backend", ",".join(map(str, files)), "--dtype", "fp32", "--tokens", 8)
    printed = moe(run, *words, "--cache", "warm", status=1)
    wrong = {
        (case["backend"], case["op"]): case["note"]
        for case in cases(run)
        if case["status"] == "wrong" and case["op"] != "roundtrip"
    }
    place = r"rank 0, warm-up sample 0, the row count of expert \d: expected (\d), found (\d)"
    dropped = re.search(place, wrong["drops", "dispatch"])
    assert dropped and int(dropped[1]) == int(dropped[2]) + 1
    assert dropped[0] in " ".join(printed.split())
    assert re.search(r"of row 1 \(token \d, slot \d of rank \d\)", wrong["blanks", "dispatch"])
    for name in ("unweighted", "idles"):
        assert "the sum of token 0" in wrong[name, "combine"]
        assert (name, "dispatch") not in wrong


def test_an_exception_ends_the_run_which_then_resumes(tmp_path: Path) -> None:
    line = "        case = self.case\n"
    adapter = changed_example(
        tmp_path / "fails.py", line, line + "        1 / (case.rank * case.tokens - 4)\n"
    )
    run = tmp_path / "run"
    words = ("--backend", adapter, "--dtype", "fp32", "--tokens", "2,4")
    printed = moe(run, *words, status=3)
    assert re.search(r'Traceback.*fails.py", line \d+, in dispatch', printed, re.DOTALL)
    assert re.search("rank 1.* the adapter fails raised ZeroDivisionError", printed)
    assert [case["status"] for case in cases(run)] == 3 * ["ok"] + 3 * ["incomplete"]
    shutil.copy(EXAMPLE, adapter)
    moe(run, *words, "--resume")
    assert [case["status"] for case in cases(run)] == 6 * ["ok"]


def test_layer_finds_its_module_and_skips_adapters(tmp_path: Path) -> None:
    if not Path(moebench.__file__).with_name("onednn.so").exists():
        pytest.skip("the module was built without oneDNN")
    words = ("--backend", f"mpi,{PADDED}", "--tokens", 2, "--intermediate", 128, "--out", tmp_path)
    python("-m", "moebench", "layer", *SHAPE, *words, ranks=1)
    outcomes = {(case["backend"], case["status"]) for case in cases(tmp_path)}
    assert outcomes == {("mpi", "ok"), ("padded", "skipped")}


def test_an_unknown_back_end_is_bad_input(tmp_path: Path) -> None:
    printed = moe(tmp_path, "--backend", "shm,pigeon", status=2)
    assert printed.count("'pigeon' is not known; choose from mpi, shm") == 1


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("shm", "import Any", "import Any", "a second back end called shm; rename"),
        ("_", "import Any", "import Any", "gives no name"),
        ("a", "import numpy", "import absent_library", "needs the Python module absent_library"),
        ("a", '("fp32",)', "1 / 0", r"raised ZeroDivisionError: .*a.py, line \d+"),
        ("a", "(Adapter)", "", "defines 0 public subclasses"),
        ("a", "def combine", "def merge", r"needs a dispatch\(\) and a combine\(\)"),
        ("a", 'dtypes = ("fp32",)', "on_gpu = True", 'needs arrays = "torch" on a GPU'),
    ],
)
def test_a_bad_file_is_explained(
    tmp_path: Path, name: str, old: str, new: str, message: str
) -> None:
    with pytest.raises(LoadError, match=message):
        load([str(changed_example(tmp_path / f"{name}.py", old, new))], moebench.routes())
