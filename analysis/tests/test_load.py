"""`load` against the summary.csv that moebench makes of the same files."""

import os
import shutil
import signal
import subprocess
import time
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

from made_up import SLOW_RANK, Case, write_rank
from moebench_analysis import InputError, Run, _folder, load
from moebench_analysis._record import read_hdf5
from moebench_analysis._summary import EXPECTED
from programs import ENVIRONMENT, ROOT, contents, data, launch, program, run_program

FORMAT_1 = ROOT / "test/record/data/format1"
RELEASE = ROOT / "test/record/data/release-0.1"


def assert_as_summary(run: Run, folder: Path) -> None:
    summary = pd.read_csv(folder / "summary.csv", dtype=str, keep_default_na=False)
    # A report of an earlier release has no expected times.
    summary = summary.assign(**{name: "" for name in EXPECTED if name not in summary})
    assert list(run.cases) == list(summary)
    assert len(run.cases) == len(summary) > 0
    for name, column in run.cases.items():
        if pd.api.types.is_numeric_dtype(column):
            expected = [float(cell or "nan") for cell in summary[name]]
            found = column.to_numpy(float, na_value=np.nan)
            np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-6, err_msg=name)
        else:
            assert list(column) == list(summary[name]), name


def load_then_report(folder: Path, status: int) -> Run:
    """Loads a run that has no tables yet, and compares it with those that `report` then makes."""
    before = contents(folder)
    run = load(folder)
    assert contents(folder) == before
    run_program("moebench", "report", folder, status=status)
    assert_as_summary(run, folder)
    return run


@pytest.mark.parametrize("name", ["coll", "moe", "p2p", "async", "health"])
def test_live_run(live: dict[str, Path], name: str) -> None:
    run = load(live[name])
    assert_as_summary(run, live[name])
    assert run.problems == []
    assert (run.findings is not None) == (name == "health")


def test_primitives(fleet: list[Path]) -> None:
    for folder in fleet:
        assert_as_summary(load(folder), folder)
    assert [load(folder).simulated for folder in fleet] == [False, True]


@pytest.mark.parametrize(
    "source", ["v100", "logs/nccl-tests", "logs/osu", "logs/pairwise/h100-17node-faulty"]
)
def test_imported_real_data(source: str, tmp_path: Path) -> None:
    run_program("moebench", "import", data(source), "--out", tmp_path / "run")
    assert_as_summary(load(tmp_path / "run"), tmp_path / "run")


def test_imported_logs(tmp_path: Path) -> None:
    run_program("moebench", "import", ROOT / "test/fuzz/seeds/nccl_log", "--out", tmp_path / "run")
    run = load(tmp_path / "run")
    assert_as_summary(run, tmp_path / "run")
    assert run.imported
    assert run.samples["rank"].isna().all()


def test_format_1(tmp_path: Path) -> None:
    run = load_then_report(shutil.copytree(FORMAT_1, tmp_path / "run"), status=1)
    assert run.journals == [1]
    assert list(run.cases["status"]) == ["ok", "skipped", "wrong", "incomplete"]


def test_torn_or_damaged_journal(tmp_path: Path) -> None:
    whole = (FORMAT_1 / "raw" / "rank00001.journal").read_bytes()
    flipped = whole[:-40] + bytes([whole[-40] ^ 1]) + whole[-39:]
    for i, journal in enumerate((whole[:-3], flipped, whole[:20], b"")):
        folder = shutil.copytree(FORMAT_1, tmp_path / str(i))
        (folder / "raw" / "rank00001.journal").write_bytes(journal)
        run = load_then_report(folder, status=3)
        # The last entry is the one that found wrong data.
        assert list(run.cases["status"][1:]) == ["skipped", "incomplete", "incomplete"]


@pytest.mark.parametrize("alone", [False, True])
def test_flipped_bits_in_a_journal(tmp_path: Path, alone: bool) -> None:
    whole = (RELEASE / "interrupted/raw/rank00001.journal").read_bytes()
    second = int.from_bytes(whole[:8], "little") + 16
    finished = load(RELEASE / "interrupted").cases.query("status == 'ok'")["median_us"]
    # In the plan, and in the length, the index and the checksum of the entry after it.
    third = second + int.from_bytes(whole[second : second + 8], "little") + 16
    for at, lost in ((2, 0), (200, 0), (second + 3, 1), (second + 8, 1), (third - 1, 1)):
        folder = shutil.copytree(RELEASE / "interrupted", tmp_path / str(at))
        if alone:
            (folder / "raw/rank00000.journal").unlink()
        flipped = whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
        (folder / "raw/rank00001.journal").write_bytes(flipped)
        run = load_then_report(folder, status=3)
        place = f"{second}-{third - 1}" if lost else f"0-{second - 1} (its plan)"
        assert f"rank00001.journal is damaged in bytes {place}," in run.problems[0]
        assert run.problems[0] in (folder / "summary.md").read_text().replace("\\", "")
        assert run.ranks == 2
        kept = run.cases.query("status == 'ok'")["median_us"]
        assert list(kept) == ([] if alone else list(finished[lost:]))


def test_flipped_bits_in_a_rank_file(live: dict[str, Path], tmp_path: Path) -> None:
    whole = (live["async"] / "raw/rank00001.h5").read_bytes()
    intact = read_hdf5(live["async"] / "raw/rank00001.h5")
    path, named = tmp_path / "rank00001.h5", 0
    for at in range(0, len(whole), 1 if "MOEBENCH_EVERY_BYTE" in os.environ else 37):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        try:
            record = read_hdf5(path)
        except InputError as error:
            assert f"{path} is truncated, damaged" in str(error)
            named += 1
            continue
        assert (record.rank, record.ranks, record.environment) == (1, 2, intact.environment), at
        for name, table in intact.tables.items():
            assert record.tables[name].tobytes() == table.tobytes(), at
    assert named > 0


@pytest.mark.parametrize(("name", "journals"), [("suite", []), ("interrupted", [0, 1])])
def test_released_run(name: str, journals: list[int]) -> None:
    run = load(RELEASE / name)
    assert_as_summary(run, RELEASE / name)
    assert (run.problems, run.journals) == ([], journals)
    waits = run.cases.query("benchmark == 'async' and backend == 'shm' and op == 'allreduce'")
    timing = pd.read_csv(RELEASE / name / "async/shm/timing_summary.csv")
    found = run.statistics("host_call_us").loc[waits.index, "median"]
    np.testing.assert_allclose(sorted(found), sorted(timing["median_host_call_us"]), atol=1e-6)


def reported_suite(tmp_path: Path) -> Path:
    folder = shutil.copytree(RELEASE / "suite", tmp_path / "run")
    run_program("moebench", "report", folder)
    return folder


def test_stored_reduction_is_read_and_equals_the_one_made_here(tmp_path: Path) -> None:
    folder = reported_suite(tmp_path)
    stored, made = load(folder), load(RELEASE / "suite")
    for name in ("cases", "facts", "samples"):
        pd.testing.assert_frame_equal(getattr(stored, name), getattr(made, name), check_exact=True)
    assert "comm_us" in made.series
    for name in made.series:
        pd.testing.assert_frame_equal(stored.statistics(name), made.statistics(name))
    with h5py.File(folder / "summary.h5", "r+") as file:
        file["samples"]["value"] = 2 * file["samples"]["value"]
    copy = shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copy)
    assert load(copy).cases["median_us"][0] == 2 * made.cases["median_us"][0]


@pytest.mark.parametrize("change", ["edited", "missing", "damaged"])
def test_stale_reduction_is_not_trusted(tmp_path: Path, change: str) -> None:
    folder = reported_suite(tmp_path)
    if change == "edited":
        with h5py.File(folder / "raw/rank00001.h5", "r+") as file:
            file["samples"]["value"] = 100 * file["samples"]["value"]
    elif change == "missing":
        (folder / "raw/rank00001.h5").unlink()
    else:
        damage(folder / "summary.h5", "truncated")
    load_then_report(folder, status=3 if change == "missing" else 0)


def descendants(process: int) -> list[int]:
    parents = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            parents[int(path.parent.name)] = int(path.read_text().rpartition(")")[2].split()[1])
        except OSError:
            continue
    found = [process]
    for parent in found:
        found += [child for child, its in parents.items() if its == parent]
    return found


def has_finished_a_case(folder: Path) -> bool:
    try:
        return (load(folder).cases["status"] == "ok").any()
    except InputError:
        return False


def test_killed_then_resumed(tmp_path: Path) -> None:
    folder = tmp_path / "run"
    # The last case sleeps for 0.1 s in each sample, which leaves time for the kill.
    options = "async --sizes 1K --backend shm --samples 12 --warmup 0 --out".split()
    command = ["mpirun", "-np", "2", program("moebench"), *options, folder]
    # Killed ranks leave their shared memory behind.
    environment = ENVIRONMENT | {
        "OMPI_MCA_btl_vader_backing_directory": str(tmp_path),
        "TMPDIR": str(tmp_path),
    }
    with subprocess.Popen(command, env=environment) as job:
        while not has_finished_a_case(folder):
            assert job.poll() is None
            time.sleep(0.05)
        processes = descendants(job.pid)
        # All are stopped first, or a watchdog would tidy up after its rank.
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in reversed(processes):
                os.kill(process, number)
    killed = load_then_report(shutil.copytree(folder, tmp_path / "copy"), status=3)
    assert killed.journals == [0, 1]
    assert set(killed.cases["status"]) - {"skipped"} == {"ok", "incomplete"}

    launch(2, *options, folder, "--resume")
    resumed = load(folder)
    assert_as_summary(resumed, folder)
    assert set(resumed.cases["status"]) - {"skipped"} == {"ok"}
    assert resumed.cases["median_us"][0] == killed.cases["median_us"][0]


def damage(path: Path, kind: str) -> None:
    if kind == "missing":
        path.unlink()
    elif kind == "truncated":
        path.write_bytes(path.read_bytes()[:5000])
    elif kind == "misnamed":
        shutil.copy(path.with_name("rank00001.h5"), path)
    elif kind == "foreign":
        shutil.copy(FORMAT_1 / "raw" / "rank00000.h5", path)
    else:
        with h5py.File(path, "r+") as file:
            if kind == "newer":
                file.attrs["moebench_format"] = 2
            elif kind == "tableless":
                del file["facts"]
            else:
                file["series"]["count"] = np.full(len(file["series"]), 2**40)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("missing", "no readable file of rank 0"),
        ("truncated", "rank00000.h5 is truncated"),
        ("tableless", "rank00000.h5 is truncated"),
        ("overlong", "rank00000.h5 is truncated"),
        ("misnamed", "rank00000.h5 holds rank 1"),
        ("foreign", "rank00000.h5 is from another run"),
        ("newer", "rank00000.h5 has format 2"),
    ],
)
def test_bad_file_is_named_and_the_rest_loaded(
    live: dict[str, Path], tmp_path: Path, kind: str, message: str
) -> None:
    folder = shutil.copytree(live["p2p"], tmp_path / "run")
    damage(folder / "raw" / "rank00000.h5", kind)
    run = load_then_report(folder, status=3)
    assert message in run.problems[0]
    assert list(run.environment.index) == [1, 2]
    copies = run.cases.query("op == 'copy'")
    assert list(copies["status"] == "ok") == list((copies["src"] > 0) & (copies["dst"] > 0))


def test_ranks_that_disagree(tmp_path: Path) -> None:
    statuses = ("ok", "skipped", "incomplete", "wrong")
    for rank in (0, 1):
        cases = []
        for i in range(32):
            times = np.random.default_rng([rank, i]).uniform(1, 9, 1 + 4 * i + rank)
            case = Case("custom", "op", "mpi", i, 2, {"time_us": times}, order=-(i // 2))
            case.status = statuses[i // 4**rank % 4]
            case.note = f"from {rank}" if (i + rank) % 3 else ""
            case.facts = {"floor_us": rank + 0.5}
            case.pooled = ("time_us",) if i >= 16 else ()
            cases.append(case)
        write_rank(tmp_path, rank, 2, cases, {"run_id": "1"})
    assert set(load_then_report(tmp_path, status=1).cases["status"]) == set(statuses)


def test_samples_and_environment(made_up: Path) -> None:
    run = load(made_up)
    case = run.cases.query("op == 'allreduce' and backend == 'shm'").iloc[0]
    own = run.samples.query(f"case == {case.name} and series == 'time_us'")
    assert len(own) == 16 * 50
    assert own.groupby("sample")["value"].max().median() == case["median_us"]
    assert list(run.samples_of("time_us", [case.name])["value"]) == list(own["value"])
    by_rank = run.rank_statistics(cases=[case.name]).set_index("rank")["median"]
    assert list(by_rank) == list(own.groupby("rank")["value"].median())
    assert by_rank.idxmax() == case["slowest_rank"] == SLOW_RANK
    assert list(run.environment["host"]) == ["n0"] * 8 + ["n1"] * 8
    assert "comm_us" in run.series
    assert run.samples_of("no such series").empty


def test_a_large_run_stays_in_its_files(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    ranks, samples = 32, 50_000
    for rank in range(ranks):
        times = {"time_us": np.full(samples, rank + 1.0)}
        write_rank(tmp_path, rank, ranks, [Case("coll", "op", "mpi", 8, ranks, times)], {})
    monkeypatch.setattr(_folder, "_MOST_HELD_BYTES", 0)
    tracemalloc.start()
    try:
        run = load(tmp_path)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 8 * ranks * samples / 3
    assert list(run.cases.loc[0, ["median_us", "slowest_rank"]]) == [ranks, ranks - 1]
    assert list(run.rank_statistics()["median"]) == list(range(1, ranks + 1))
    write_rank(tmp_path, 3, ranks, [], {})
    with pytest.raises(InputError, match="rank00003.h5 has changed"):
        run.samples_of()


def test_findings(live: dict[str, Path], tmp_path: Path) -> None:
    folder = shutil.copytree(live["health"], tmp_path / "run")
    assert list(load(folder).findings["expected_GBs"]) == [1e6]
    (folder / "health" / "findings.csv").write_text("kind,subject\nslow_link\n")
    run = load(folder)
    assert run.findings is None
    assert "findings.csv" in run.problems[0]


def test_no_run(tmp_path: Path) -> None:
    with pytest.raises(InputError, match="is not a run"):
        load(tmp_path)
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw" / "rank00000.h5").write_text("text")
    with pytest.raises(InputError, match="not a moebench rank file"):
        load(tmp_path)
