"""Pages about two runs, a stored comparison, a scaling job and a slow run."""

import html
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from made_up import Case, write_rank
from moebench_analysis import load
from moebench_analysis._before_after import compare_runs
from moebench_analysis._plot import ratios, scaling, style, sweeps
from moebench_analysis._plot.inputs import read_inputs
from moebench_analysis._plot.shown import name_runs
from pages import badges, elements, plot, refusal, text_of
from programs import data, run_program

STEADY = np.linspace(99, 101, 9)
NOISY = np.linspace(50, 150, 9)


def sweep(run: Path, *times: np.ndarray, backend: str = "mpi", **environment: str) -> Path:
    cases = [
        Case("coll", "allreduce", backend, 1000 << i, 1, {"time_us": own}, facts={"bus_factor": 1})
        for i, own in enumerate(times)
    ]
    write_rank(run, 0, 1, cases, environment)
    return run


@pytest.fixture
def pair(tmp_path: Path) -> list[Path]:
    return [
        sweep(tmp_path / "before", STEADY, STEADY, STEADY, NOISY, STEADY),
        sweep(tmp_path / "after", 25 * STEADY, STEADY, STEADY / 2, 1.2 * NOISY),
    ]


def test_two_runs_open_with_their_comparison(pair: list[Path], tmp_path: Path) -> None:
    page = plot(tmp_path / "out", *pair)
    assert badges(page)[0] == "REGRESSION"
    assert "OK" not in badges(page)
    assert page.index("The largest slowdown is 25×") < page.index('data-file="comparison.svg"')
    assert page.index('data-file="comparison.svg"') < page.index('data-file="coll-allreduce.svg"')
    assert "1 case: only in base" in page


def test_ratios_are_drawn_against_size_and_runs_in_their_own_colours(pair: list[Path]) -> None:
    inputs = read_inputs(pair)
    (chart,) = ratios.charts(inputs.subject)
    drawn = chart.figure.axes[0].lines[0].get_xydata()
    np.testing.assert_allclose(drawn, [[1000, 25], [2000, 1], [4000, 0.5], [8000, 1.2]])
    (chart,) = sweeps.charts(inputs.runs)
    before, after = (line for line in chart.figure.axes[0].lines if line.get_marker())
    assert np.abs(np.subtract(before.get_color(), after.get_color())).sum() > 1


@pytest.mark.parametrize(
    ("samples", "ratio", "verdict"),
    [
        (1, 1.05, "same"),
        (1, 1.06, "slower"),
        (3, 1.5, "too noisy"),
        (3, 2.5, "slower"),
        (9, 1.04, "same"),
        (9, 1.1, "slower"),
    ],
)
def test_fewer_samples_need_a_larger_change(
    tmp_path: Path, samples: int, ratio: float, verdict: str
) -> None:
    base = load(sweep(tmp_path / "base", STEADY[:samples]))
    new = load(sweep(tmp_path / "new", ratio * STEADY[:samples]))
    assert list(compare_runs(base, new, "").cases["verdict"]) == [verdict]


def test_wrong_data_outranks_speed(tmp_path: Path) -> None:
    wrong = Case("coll", "allreduce", "mpi", 1000, 1, {"time_us": STEADY / 2}, status="wrong")
    write_rank(tmp_path / "new", 0, 1, [wrong], {})
    page = plot(tmp_path / "out", sweep(tmp_path / "base", STEADY), tmp_path / "new")
    assert badges(page)[0] == "WRONG DATA"
    assert "0 faster" in page


def test_runs_that_are_no_pair_are_not_compared(pair: list[Path], tmp_path: Path) -> None:
    assert read_inputs([*pair, sweep(tmp_path / "third", STEADY)]).subject is None
    assert read_inputs([pair[0], sweep(tmp_path / "pretend", STEADY, simulated="1")]).unmatched
    page = plot(tmp_path / "out", pair[0], sweep(tmp_path / "other", STEADY, backend="shm"))
    assert set(badges(page)) == {"OK"}
    assert "overlaid but not compared" in page


def test_a_stored_comparison_agrees_with_its_runs(pair: list[Path], tmp_path: Path) -> None:
    run_program("moebench", "compare", *pair, "--out", tmp_path / "changes", status=1)
    stored, direct = read_inputs([tmp_path / "changes"]).subject, read_inputs(pair).subject
    assert stored.title == direct.title == "after against before"
    assert stored.verdict == direct.verdict
    assert list(stored.cases["verdict"]) == list(direct.cases["verdict"])
    np.testing.assert_allclose(stored.cases["ratio"], direct.cases["ratio"])
    (tmp_path / "changes/compare.md").unlink()
    assert badges(plot(tmp_path / "out", tmp_path / "changes")) == ["REGRESSION"]
    assert "1 of 4 slower" in text_of(tmp_path / "out/comparison.svg")


def test_real_logs_get_the_verdict_of_compare(tmp_path: Path) -> None:
    runs = [tmp_path / "fast", tmp_path / "slow"]
    for run in runs:
        log = data(f"logs/nccl-tests/v2.17.1-cscs-gh200-2node-{run.name}.log")
        run_program("moebench", "import", log, "--out", run)
    run_program("moebench", "compare", *runs, "--out", tmp_path / "changes", status=1)
    verdict = read_inputs(runs).subject.verdict
    assert verdict.startswith("REGRESSION: 50 slower")
    assert verdict == read_inputs([tmp_path / "changes"]).subject.verdict


HEADER = (
    "benchmark,op,backend,ranks,nodes,dtype,size_bytes,verdict,"
    "base_us,new_us,ratio,ratio_low,ratio_high\n"
)


def test_a_comparisons_text_stays_text(tmp_path: Path) -> None:
    text = r"_<b>&$\x{$"
    (tmp_path / "compare.csv").write_text(f"{HEADER}coll,{text},{text},2,1,fp32,0,slower,1,2,2,,\n")
    (tmp_path / "compare.md").write_text("# moebench: \\<i\\>\n\nREGRESSION: <b>\n\n- <script>\n")
    page = plot(tmp_path / "out", tmp_path)
    assert not {"b", "i", "script"} & {tag for tag, _ in elements(page)}
    assert html.escape("moebench: <i>") in page
    assert text in text_of(tmp_path / "out/comparison.svg")


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("", "it is empty"),
        ("a,b\n1,2\n", "no column 'benchmark'"),
        (HEADER + "coll,allreduce,mpi,2", "row 2 has 4 cells"),
        (HEADER + "coll,allreduce,mpi,2,1,fp32,8,slower,1,2,-2,,\n", "row 2 has '-2' as its ratio"),
        (HEADER + "coll,allreduce,mpi,2,1,fp32,8,worse,1,2,2,,\n", "'worse' as its verdict"),
    ],
)
def test_a_damaged_comparison_is_refused(
    tmp_path: Path, capsys: pytest.CaptureFixture, table: str, cause: str
) -> None:
    (tmp_path / "compare.csv").write_text(table)
    message = refusal(capsys, tmp_path / "out", tmp_path)
    assert cause in message
    assert "'moebench compare --out' writes it again" in message


@pytest.fixture
def job(tmp_path: Path) -> Path:
    """As jobscripts/moe_scaling.sbatch leaves it, with one rank on each node."""
    axes = {"tokens": "8", "hidden": "64", "experts": "20", "topk": "2", "routing": "uniform"}
    for ranks in (1, 2, 10):
        case = Case("moe", "roundtrip", "mpi", 2048, ranks, {"time_us": STEADY * ranks}, axes)
        for rank in range(ranks):
            write_rank(tmp_path / f"job/nodes-{ranks}", rank, ranks, [case], {})
        (tmp_path / f"job/all/nodes-{ranks}").mkdir(parents=True)
    return tmp_path / "job"


@pytest.mark.parametrize("folder", [".", "all"])
def test_a_scaling_job_is_drawn_against_its_ranks(job: Path, folder: str) -> None:
    runs = read_inputs([job / folder]).runs
    assert [shown.name for shown in runs] == ["nodes-1", "nodes-2", "nodes-10"]
    (chart,) = scaling.charts(runs)
    trip, throughput, *_ = chart.figure.axes
    assert trip.lines[-1].get_xydata().tolist() == [[1, 100], [2, 200], [10, 1000]]
    np.testing.assert_allclose(throughput.lines[0].get_ydata(), 80_000)


def test_a_failed_size_leaves_the_others(job: Path, tmp_path: Path) -> None:
    shutil.rmtree(job / "nodes-10/raw")
    page = plot(tmp_path / "out", job)
    assert badges(page)[0] == "INCOMPLETE"
    assert "nodes-10 is not a run" in page
    assert "MoE by rank count" in text_of(tmp_path / "out/scaling-8-tokens-fp32.svg")


def test_a_slow_run_is_not_ok_and_shows_what_was_expected(tmp_path: Path) -> None:
    run = sweep(tmp_path / "run", STEADY, 2 * STEADY, 4 * STEADY)
    table = {"median_us": [100, 200, 400], "expected_us": [None, 4, 5]}
    pd.DataFrame(table | {"expected_percent": [None, 2, 1.25]}).to_csv(run / "summary.csv")
    (run / "summary.md").write_text("# run\n\nSLOW: \\<2% of it.\n\n- Also b.\n\n3 cases passed.\n")
    assert load(run).slow == ["SLOW: <2% of it.", "Also b."]
    page = plot(tmp_path / "out", run)
    assert badges(page) == ["SLOW"]
    assert html.escape("SLOW: <2% of it.") in page
    with style.applied():
        (chart,) = sweeps.charts(name_runs([load(run)]))
    latency, rate = chart.figure.axes
    assert latency.lines[-1].get_xydata().tolist() == [[2000, 4], [4000, 5]]
    np.testing.assert_allclose(rate.lines[-1].get_ydata(), [0.5, 0.8])
    assert latency.get_ylim()[0] < 4
    assert rate.get_ylim()[1] > 0.8


def test_expected_times_of_an_outdated_report_are_left_out(tmp_path: Path) -> None:
    run = sweep(tmp_path, STEADY, STEADY)
    (run / "summary.csv").write_text("median_us,expected_us,expected_percent\n100,5,5\n7,7,100\n")
    assert load(run).cases["expected_us"].notna().tolist() == [True, False]
