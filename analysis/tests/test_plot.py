"""moebench-plot, judged by the files that it writes."""

import base64
import html
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from made_up import SLOW_PAIR, Case, write_rank
from moebench_analysis import load
from moebench_analysis._plot import pairs, style, sweeps
from moebench_analysis._plot.command import main
from moebench_analysis._plot.shown import name_runs
from pages import elements, plot, text_of
from programs import ROOT, contents, data, run_program


def sweep(run: Path, backend: str = "mpi", status: str = "ok", **environment: str) -> Path:
    cases = [
        Case("coll", "allreduce", backend, size, 1, {"time_us": np.arange(1.0, 8) * size / 4e3})
        for size in (1000, 2000)
    ]
    for case in cases:
        case.facts = {"bus_factor": 1.5, "floor_us": case.size_bytes / 2e3}
    cases[0].status, cases[0].note = status, environment.get("note", "")
    write_rank(run, 0, 1, cases, environment)
    return run


def test_every_kind_of_figure(live: dict[str, Path], fleet: list[Path], tmp_path: Path) -> None:
    page = plot(tmp_path, *live.values(), fleet[0])
    expected = {
        "coll-allreduce.svg": "bus bandwidth (GB/s)",
        "coll-barrier.svg": "coll: shm",
        "moe-roundtrip.svg": "tokens per rank",
        "moe-phases.svg": "moving rows between ranks",
        "moe-moe-traffic-*.svg": " rank 0 has",
        "p2p-copy.svg": "between nodes",
        "p2p-pairs-p2p-copy-mpi-16-kib.svg": "from rank",
        "p2p-patterns.svg": "ring_3_edges",
        "health-pairs-health-copy-mpi-4-kib.svg": "slow link",
        "coll-ranks.svg": "coll allreduce, fp32, 8 KiB",
        "async-async-timeline-shm.svg": "async_wait, non-blocking",
        "async-stream-scope.svg": "the host's wait",
        "fleet-cpu-mt-over-cpu1.svg": "garch_nll_P64",
    }
    for pattern, words in expected.items():
        (figure,) = tmp_path.glob(pattern)
        assert words in text_of(figure)
        assert style.NO_SPEEDS not in text_of(figure)
    assert page.index("UNHEALTHY") < page.index("slow_link") < page.index("<img")


def test_a_layer_has_its_timeline_as_a_figure_and_as_a_trace(layer: Path, tmp_path: Path) -> None:
    plot(tmp_path, layer)
    assert "shm, 2 micro-batches, exchange" in text_of(tmp_path / "layer-times.svg")
    timeline = text_of(tmp_path / "layer-timeline.svg")
    assert "forward, shm, 2 micro-batches" in timeline
    assert "await combine" in timeline
    events = json.loads((layer / "layer/shm/trace_2.json").read_text())["traceEvents"]
    for rank in (0, 1):
        calls = [e for e in events if e["ph"] == "X" and e["tid"] == 100 * (rank + 1)]
        calls.sort(key=lambda event: event["ts"])
        assert ", ".join(call["name"].removeprefix("forward: ") for call in calls) == (
            "start dispatch 0, start dispatch 1, finish dispatch 0, experts 0, start combine 0, "
            "finish dispatch 1, experts 1, start combine 1, finish combine 0, finish combine 1"
        )


def test_moe_layouts_are_drawn_apart(tmp_path: Path) -> None:
    shape = {"hidden": "64", "experts": "4", "topk": "2", "routing": "uniform"}
    cases = [
        Case("moe", op, "mpi", 256 * tokens, 1, {"time_us": np.arange(1.0, 8) * tokens}, axes)
        for tokens in (1, 8)
        for axes in (shape | {"tokens": str(tokens), "layout": by} for by in ("expert", "rank"))
        for op in ("dispatch", "combine", "roundtrip")
    ]
    write_rank(tmp_path / "run", 0, 1, cases, {})
    plot(tmp_path / "out", tmp_path / "run")
    for layout in ("expert", "rank"):
        assert f"8 tokens, by {layout}" in text_of(tmp_path / "out/moe-phases.svg")
        assert f"by {layout}" in text_of(tmp_path / "out/moe-roundtrip.svg")


def test_moe_routes_and_periods_are_drawn_apart(tmp_path: Path) -> None:
    shape = {"hidden": "64", "experts": "4", "topk": "2", "routing": "uniform"}
    routes = ("alltoall", "allgather")
    ops = {"dispatch": {}, "combine": {}, "roundtrip": {}, "period": {"chain": "4"}}
    cases = [
        Case("moe", op, "mpi", 256 * tokens, 1, {"time_us": np.arange(1.0, 8)}, axes | more)
        for tokens in (1, 8)
        for axes in (shape | {"tokens": str(tokens), "route": route} for route in routes)
        for op, more in ops.items()
    ]
    write_rank(tmp_path / "run", 0, 1, cases, {})
    plot(tmp_path / "out", tmp_path / "run")
    for route in routes:
        assert f"8 tokens, route {route}" in text_of(tmp_path / "out/moe-phases.svg")
        for op in ("roundtrip", "period"):
            assert f"mpi, route {route}" in text_of(tmp_path / f"out/moe-{op}.svg")


def test_a_fall_back_is_told(tmp_path: Path) -> None:
    environment = {"choice.ipc.fallback.multimem": "its self-check failed"}
    page = plot(tmp_path / "out", sweep(tmp_path / "run", "ipc", "ok", **environment))
    assert "ipc fell back from multimem: its self-check failed" in page


def test_page_is_self_contained(tmp_path: Path) -> None:
    page = plot(tmp_path / "out", sweep(tmp_path / "run"), kind="png")
    for tag, attributes in elements(page):
        assert tag not in ("script", "iframe", "object")
        assert attributes.get("href", "#").startswith(("#", "data:"))
    (image,) = (attributes for tag, attributes in elements(page) if tag == "img")
    png = (tmp_path / "out" / "coll-allreduce.png").read_bytes()
    assert png.startswith(b"\x89PNG")
    assert image["src"] == "data:image/png;base64," + base64.b64encode(png).decode()
    assert not re.search(r"url\(|@import|https?:", page)


def test_sweep_draws_the_median_its_interval_and_the_limit(tmp_path: Path) -> None:
    (chart,) = sweeps.charts(name_runs([load(sweep(tmp_path))]))
    latency, rate = chart.figure.axes
    assert [list(line.get_ydata()) for line in latency.lines] == [[0.5, 1], [1, 2]]
    assert [list(line.get_ydata()) for line in rate.lines] == [[3, 3], [1.5, 1.5]]
    assert latency.collections[1].get_segments()[0].tolist() == [[1000, 0.25], [1000, 1.75]]


def test_only_the_slow_pair_is_marked(made_up: Path) -> None:
    axes = next(pairs.charts(name_runs([load(made_up)]))).figure.axes[0]
    (box,) = axes.collections[0].get_paths()
    assert axes.get_yticklabels()[9].get_text() == "n1 rank 9"
    assert tuple(box.vertices[:4].mean(axis=0).round()[::-1]) == SLOW_PAIR


def test_runs_are_overlaid_under_distinct_names(tmp_path: Path) -> None:
    runs = [sweep(tmp_path / side / "run", setting=side) for side in ("_old", "new")]
    page = plot(tmp_path / "out", *runs, runs[0])
    text = text_of(tmp_path / "out" / "coll-allreduce.svg")
    assert text.count("_old/run: mpi") == text.count("new/run: mpi") == 1
    assert "1 setting in which the runs differ" in page


def test_hundreds_of_sweeps_make_few_lines(tmp_path: Path) -> None:
    cases = [
        Case("coll", "reduce", "mpi", size, 1, {"time_us": np.ones(7)}, {"root": str(root)})
        for root in range(300)
        for size in (8, 16)
    ]
    write_rank(tmp_path, 0, 1, cases, {})
    plot(tmp_path / "out", tmp_path)
    assert "mpi (median of 300)" in text_of(tmp_path / "out" / "coll-reduce.svg")


def test_text_stays_text(tmp_path: Path) -> None:
    text = r"_<b>&$\x{$</svg>'" + '"'
    run = sweep(tmp_path / "<i>$a$", text, "wrong", note=text, command=text, **{text: text})
    odd = [
        Case("../..", f"/{text}\x01\n名", text, size, 1, {"time_us": np.ones(7)}) for size in (1, 2)
    ]
    write_rank(tmp_path / "odd", 0, 1, odd, {"warning.1": text})
    page = plot(tmp_path / "out", run, tmp_path / "odd")
    assert not {"b", "i", "svg"} & {tag for tag, _ in elements(page)}
    assert page.count(html.escape(text)) >= 5
    assert "WRONG DATA" in page
    figures = list((tmp_path / "out").glob("*.svg"))
    assert len(figures) == 2
    for figure in figures:
        assert re.fullmatch(r"[a-z0-9_-]+\.svg", figure.name)
        assert text in text_of(figure)


def test_every_figure_of_a_simulated_run_is_marked(fleet: list[Path], tmp_path: Path) -> None:
    page = plot(tmp_path / "out", *fleet, sweep(tmp_path / "run", simulated="1"))
    figures = list((tmp_path / "out").glob("*.svg"))
    assert len(figures) == 4
    assert all(f"SIMULATED: {style.NO_SPEEDS}" in text_of(figure) for figure in figures)
    assert "SIMULATED" in page


def test_every_figure_of_a_shared_gpu_is_marked(tmp_path: Path) -> None:
    page = plot(tmp_path / "out", sweep(tmp_path / "run", shared_gpu="1"))
    (figure,) = (tmp_path / "out").glob("*.svg")
    assert f"SHARED GPU: {style.NO_SPEEDS}" in text_of(figure)
    assert "SHARED GPU" in page
    assert "SIMULATED" not in page


def test_absent_findings_are_no_clean_bill(live: dict[str, Path], tmp_path: Path) -> None:
    run = shutil.copytree(live["health"], tmp_path / "run")
    shutil.rmtree(run / "health")
    page = plot(tmp_path / "out", run)
    assert "NOT DIAGNOSED" in page
    assert "health/findings.csv is absent" in page


def test_interrupted_and_empty_runs(tmp_path: Path) -> None:
    assert "1 wrong, 1 incomplete" in plot(tmp_path / "a", ROOT / "test/record/data/format1")
    write_rank(tmp_path / "empty", 0, 2, [], {})
    assert "no readable file of rank 1" in plot(tmp_path / "b", tmp_path / "empty")


def test_real_node_pairs(tmp_path: Path) -> None:
    logs = data("logs/pairwise/h100-17node-faulty")
    run_program("moebench", "import", logs, "--out", tmp_path / "run")
    (chart,) = pairs.charts(name_runs([load(tmp_path / "run")]))
    axes = chart.figure.axes[0]
    assert axes.images[0].get_array().shape == (17, 17)
    assert len(axes.collections[0].get_paths()) == 2 * 8
    assert len(axes.lines[0].get_xdata()) == 2 * 5


def test_each_imported_gpu_matrix_has_a_figure(tmp_path: Path) -> None:
    log = ROOT / "test/fuzz/seeds/p2p_sample_log/two_gpus.log"
    run_program("moebench", "import", log, "--out", tmp_path / "run")
    charts = pairs.charts(name_runs([load(tmp_path / "run")]))
    cells = [round(chart.figure.axes[0].images[0].get_array()[0, 1], 2) for chart in charts]
    assert cells == [17, 270, 520, 3.25]


def test_only_its_own_files_are_replaced(tmp_path: Path) -> None:
    run = sweep(tmp_path / "run")
    (run / "summary.csv").write_text("kept")
    (run / "mine.svg").write_text("kept")
    before = contents(run)
    (run / "report.html").symlink_to(run / "summary.csv")
    plot(run, run)
    assert (run / "coll-allreduce.svg").exists()
    write_rank(tmp_path / "empty", 0, 1, [], {})
    plot(run, tmp_path / "empty")
    (run / "report.html").unlink()
    assert contents(run) == before


@pytest.mark.parametrize(
    ("run", "out", "message"),
    [
        (".", "out", "is not a run"),
        ("run/raw/rank00000.h5", "out", "is not a run"),
        ("nowhere", "out", "does not exist"),
        ("run", "run/raw", "among a run's rank files"),
        ("run", "file", "is a file"),
        ("run", "file/out", "cannot create"),
    ],
)
def test_bad_input(
    tmp_path: Path, capsys: pytest.CaptureFixture, run: str, out: str, message: str
) -> None:
    sweep(tmp_path / "run")
    (tmp_path / "file").touch()
    before = contents(tmp_path)
    assert main([str(tmp_path / run), "--out", str(tmp_path / out)]) == 2
    assert message in capsys.readouterr().err
    assert contents(tmp_path) == before
    assert not (tmp_path / "out").exists()
