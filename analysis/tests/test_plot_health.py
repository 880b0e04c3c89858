"""The drain list, and the figures of nodes, rails, switches and the loaded network."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from matplotlib.axis import Axis

from made_up import Case, write_health, write_rank
from moebench_analysis import load
from moebench_analysis._plot import loaded, pairs, parts, style
from moebench_analysis._plot.inputs import read_inputs
from moebench_analysis._plot.page import Section, render_page
from moebench_analysis._plot.shown import Shown, name_runs
from pages import badges, plot, text_of
from programs import ENVIRONMENT, program


@pytest.fixture(scope="module")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Path:
    run = tmp_path_factory.mktemp("cluster") / "run"
    write_health(run, 12, 2)
    return run


@pytest.fixture(scope="module")
def shown(cluster: Path) -> list[Shown]:
    return name_runs([load(cluster)])


def in_colour(axis: Axis, colour: str) -> list[str]:
    return [label.get_text() for label in axis.get_ticklabels() if label.get_color() == colour]


def page_of(*runs: Path) -> str:
    return render_page(read_inputs(runs), [Section("Comparison")]).partition("<main>")[2]


def test_the_page_opens_with_the_drain_list(cluster: Path, tmp_path: Path) -> None:
    run = shutil.copytree(cluster, tmp_path / "run")
    command = "scontrol update NodeName=n[1,3] State=DRAIN"
    (run / "summary.md").write_text(f"# run\n\n    {command}\n")
    page = page_of(run)
    text = re.sub(r"<.*?>", "", page)
    assert text.index("Drain 2 of 12 nodes: n1, n3") < text.index(command) < text.index("Findings")
    rows = re.findall(r'<td>(\w+)</td><td><span class="verdict \w+">(\w+)', page)
    assert rows[:4] == [("n1", "drain"), ("n3", "drain"), ("n2", "suspect"), ("n0", "good")]
    assert len(rows) == 12
    assert "&lt;its links&gt;" in page
    both = page_of(run, cluster)
    assert both.index("Drain 2 of 12") < both.index('class="grade')


@pytest.mark.parametrize(
    ("row", "grade", "green"),
    [
        ("n0,good,no fault found", "OK", True),
        ("n0,good,no fault found; speed not judged for its links", "SPEED NOT JUDGED", False),
        ("n0,untested,no test of its links finished", "UNDECIDED", False),
        ("", "SPEED NOT JUDGED", False),
    ],
)
def test_green_needs_a_judged_speed(tmp_path: Path, row: str, grade: str, green: bool) -> None:
    link = Case("health", "copy", "mpi", 8, 1, {"time_us": np.ones(7)})
    write_rank(tmp_path, 0, 1, [link], {})
    (tmp_path / "health").mkdir()
    findings = "kind,subject,peer,measured_GBs,expected_GBs,detail\n"
    (tmp_path / "health/findings.csv").write_text(findings)
    if row:
        (tmp_path / "health/nodes.csv").write_text(f"node,verdict,reason\n{row}\n")
    page = page_of(tmp_path)
    assert badges(page) == [grade]
    assert ('good"' in page) == green


def test_a_sweep_is_green_only_beside_expected_times(tmp_path: Path) -> None:
    write_rank(tmp_path, 0, 1, [Case("coll", "allreduce", "mpi", 8, 1, {"time_us": [1.0]})], {})
    assert 'good"' not in page_of(tmp_path)
    assert "speed not judged" in page_of(tmp_path)
    (tmp_path / "summary.csv").write_text("median_us,expected_us,expected_percent\n1,1,100\n")
    assert '"grade good">OK' in page_of(tmp_path)


def test_a_slow_node_switch_and_rail_are_named(shown: list[Shown]) -> None:
    matrix, rails = (chart.figure.axes[0] for chart in pairs.charts(shown))
    assert in_colour(matrix.yaxis, style.DOUBT) == ["n2 rank 4", "n2 rank 5"]
    assert in_colour(matrix.child_axes[0].xaxis, style.ALARM) == ["leaf1"]
    # n2's finding is not about its links.
    assert list(matrix.lines[1].get_xdata()) == [2, 3]
    assert in_colour(rails.xaxis, style.ALARM) == ["rail 1"]
    assert in_colour(rails.yaxis, style.ALARM) == ["n1", "n3"]
    np.testing.assert_allclose(rails.images[0].get_array()[:2], [[40, 10], [10, 10]], rtol=0.2)


def test_parts_and_their_burn_in(shown: list[Shown]) -> None:
    rates, burn_in = parts.charts(shown)
    names = [label.get_text() for label in rates.figure.axes[0].get_yticklabels()]
    marked = [
        (axes.get_title(), names[row], rate)
        for axes in rates.figure.axes
        for line in axes.lines
        if line.get_color() == style.ALARM
        for rate, row in zip(*line.get_data(), strict=True)
    ]
    assert marked == [
        ("matrix products", "n2 GPU 0", 700),
        ("copies from the host", "n3 GPU 0", 12.5),
    ]
    throttled = burn_in.figure.axes[0].lines[0].get_ydata()
    assert (throttled[0], throttled[-1]) == (700, 350)


def test_the_loaded_network(tmp_path: Path) -> None:
    for rank in range(4):
        axes = {"src": str(rank % 2), "dst": str(rank % 2 + 2), "cut": "halves"}
        times = {"bisection": [1.0 + rank % 2] * 7, "latency_loaded": [3.0] * 98 + [50.0] * 2}
        cases = [
            Case("health", op, "mpi", 4000, 2, {"time_us": t}, axes) for op, t in times.items()
        ]
        write_rank(tmp_path, rank, 4, cases, {"host": f"n{rank}"})
    (chart,) = loaded.charts(name_runs([load(tmp_path)]))
    rates, latency = chart.figure.axes
    assert rates.get_title() == "bisection: 4 GB/s one way, over 2 pairs"
    assert list(rates.lines[1].get_xdata()) == [4, 2, 4, 2]
    assert [bar.get_width() for bar in latency.containers[0]] == [3, 50]


def test_a_live_node(tmp_path: Path) -> None:
    options = ["--duration", "1s", "--samples", "3", "--out", tmp_path / "run"]
    # A busy machine may earn a finding.
    assert subprocess.run([program("moebench"), "node", *options], env=ENVIRONMENT).returncode in (
        0,
        1,
    )
    page = plot(tmp_path / "out", tmp_path / "run")
    (host,) = load(tmp_path / "run").nodes["node"]
    assert f"<td>{host}</td>" in page
    assert "NUMA" in text_of(tmp_path / "out/node-processors-and-memory.svg")
    assert "copies in memory" in text_of(tmp_path / "out/burn-in-processors-and-memory.svg")
